import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import groupby

import numpy as np
import pytest

from crosstalk.errors import BadInputError
from crosstalk.replay import replay
from crosstalk.replay.audio import decode_audio, encode_audio
from tests.replay.conversations import SAMPLES, WORDS, list_word_rows
from tests.support.providers import create_settings
from tests.support.recordings import create_silence, synthesize_speech, write_wav
from tests.support.rooms import MAN, WOMAN


def test_local_stt_labels_speakers_by_channel(write_file):
    asked, answered = synthesize_speech("Where is my order?"), synthesize_speech("It will arrive tomorrow morning.")
    left = asked + create_silence(1) + bytes(len(answered)) + create_silence(0.5)
    right = bytes(len(asked)) + create_silence(1) + answered + create_silence(0.5)
    samples = np.stack([np.frombuffer(side, "<i2") for side in (left, right)])
    path = write_file("call.mp3", encode_audio(samples, "mp3", "libmp3lame", 64_000))
    (file,) = replay(path, policies=["silence"], sweep=False).files
    (conversation,) = file.source.conversations
    speaker_of = {word.text.strip(".?,").lower(): word.speaker for word in conversation.words}
    assert (speaker_of["order"], speaker_of["tomorrow"]) == ("channel 1", "channel 2")
    assert (file.summary.scores["silence"].changes, conversation.audio) == (1, (path,))


def test_local_diarization_labels_speakers_of_mono_recording(tmp_path):
    question = synthesize_speech("Could you tell me when my table will arrive?", voice=WOMAN)
    answer = synthesize_speech("We will deliver it on Friday morning, as agreed.", voice=MAN)
    path = write_wav(tmp_path / "call.wav", create_silence(0.6).join([question, answer] * 2))
    (conversation,) = replay(path, policies=["silence"], sweep=False).files[0].source.conversations
    runs = [speaker for speaker, _ in groupby(word.speaker for word in conversation.words)]
    assert runs == ["speaker 1", "speaker 2"] * 2


def test_deepgram_diarizes_when_key_is_set(tmp_path):
    asked = []

    class Deepgram(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append((self.path, self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write((SAMPLES / "deepgram.json").read_bytes())

    with HTTPServer(("127.0.0.1", 0), Deepgram) as server:
        threading.Thread(target=server.handle_request, daemon=True).start()
        settings = create_settings(stt={"base_url": f"http://127.0.0.1:{server.server_port}"})
        study = replay(write_wav(tmp_path / "call.wav", create_silence(5)), policies=["silence"], settings=settings)
    ((path, body),) = asked
    assert "diarize" in path and body.startswith(b"fLaC")
    assert list_word_rows(study.files[0].source.conversations[0]) == [
        (str(int(who == "Bob")), *rest) for who, *rest in WORDS
    ]


@pytest.mark.parametrize("content", [b"", b"RIFF not really", b"ffconcat version 1.0\nfile other.wav\n"])
def test_invalid_audio_is_rejected(write_file, tmp_path, content):
    write_wav(tmp_path / "other.wav", create_silence(1))
    with pytest.raises(BadInputError, match="0 s: cannot decode the audio"):
        decode_audio([write_file("call.wav", content)])
