from crosstalk.providers.local.stt.clip import ClipWord
from crosstalk.providers.local.stt.speech_buffer import SpeechBuffer
from crosstalk.voice.speech import FRAME_BYTES


def test_context_expires_after_silence_when_decode_started_early():
    buffer = SpeechBuffer()

    def push_frames(frame_count, voiced):
        for _ in range(frame_count):
            buffer.push_frame(bytes(FRAME_BYTES), voiced)

    push_frames(30, True)
    push_frames(1, False)
    clip = buffer.get_clip(20)
    push_frames(8, False)
    buffer.commit_words([ClipWord("sofa", (1,), 0.3, clip.duration_s)], clip.duration_s)
    assert buffer.get_clip(20).context_words
    push_frames(100, False)
    push_frames(30, True)
    assert not buffer.get_clip(20).context_words


def test_commit_without_words_keeps_the_context_of_a_word_that_continues():
    buffer = SpeechBuffer()
    for _ in range(60):
        buffer.push_frame(bytes(FRAME_BYTES), True)
    buffer.commit_words([ClipWord("four", (1,), 0.4, 0.8)], 0.8)
    buffer.commit_words([], buffer.get_clip(20).context_s)
    assert [word.text for word in buffer.get_clip(20).context_words] == ["four"]
