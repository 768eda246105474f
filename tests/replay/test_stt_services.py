"""One conversation of three speakers in each STT service's JSON. The responses are model-written."""

import json

import pytest

from crosstalk.errors import BadInputError
from crosstalk.replay.readers import read_transcript
from tests.replay.conversations import list_word_rows

TURNS = [
    (1, [("Any", 0.0, 0.25), ("news?", 0.25, 0.75)]),
    (2, [("It", 1.0, 1.25), ("left.", 1.25, 1.5)]),
    (3, [("Good.", 2.0, 2.5)]),
]
WORDS = [(speaker, *word) for speaker, words in TURNS for word in words]


def join_text(words):
    return " ".join(text for text, _, _ in words)


def build_google_v1():
    def build_result(words, **fields):
        entries = [
            {"word": text, "startTime": f"{start}s", "endTime": f"{end}s", **fields} for text, start, end in words
        ]
        return {"alternatives": [{"transcript": join_text(words), "words": entries}], "languageCode": "en-us"}

    tagged = [
        word for speaker, words in TURNS for word in build_result(words, speakerTag=speaker)["alternatives"][0]["words"]
    ]
    return {
        "response": {"results": [*(build_result(words) for _, words in TURNS), {"alternatives": [{"words": tagged}]}]}
    }


def build_google_v2():
    def build_word(speaker, text, start, end):
        end_offset = {"seconds": str(int(end)), "nanos": int(end % 1 * 1e9)}
        return {"word": text, "end_offset": end_offset, "speaker_label": str(speaker)} | (
            {"start_offset": f"{start}s"} if start else {}
        )

    results = [
        {"alternatives": [{"words": [build_word(speaker, *word) for word in words]}]} for speaker, words in TURNS
    ]
    return {"results": {"gs://bucket/call.wav": {"inline_result": {"transcript": {"results": results}}}}}


def build_azure_batch(label_key="speaker"):
    def build_phrase(speaker, words):
        entries = [
            {"word": text.strip(".?").lower(), "offsetInTicks": start * 1e7, "durationInTicks": (end - start) * 1e7}
            for text, start, end in words
        ]
        return {
            "channel": 0,
            label_key: speaker,
            "offset": "PT0S",
            "nBest": [{"display": join_text(words), "words": entries}],
        }

    return {"recognizedPhrases": [build_phrase(*turn) for turn in TURNS]}


def build_azure_fast():
    def build_span(text, start, end):
        return {"text": text, "offsetMilliseconds": start * 1000, "durationMilliseconds": (end - start) * 1000}

    phrases = [
        build_span(join_text(words), 0, 1) | {"speaker": speaker, "words": [build_span(*word) for word in words]}
        for speaker, words in TURNS
    ]
    return {"combinedPhrases": [], "phrases": phrases}


def split_punctuation():
    for speaker, text, start, end in WORDS:
        yield "word", speaker, text.rstrip(".?"), start, end
        if text[-1] in ".?":
            yield "punctuation", speaker, text[-1], end, end


def build_speechmatics():
    results = [
        {"type": kind, "start_time": start, "end_time": end, "alternatives": [{"content": text, "speaker": speaker}]}
        for kind, speaker, text, start, end in split_punctuation()
    ]
    return {"format": "2.9", "results": results}


def build_speechmatics_messages():
    kinds = ("AddPartialTranscript", "AddTranscript")
    return [{"message": kind, "results": [result]} for result in build_speechmatics()["results"] for kind in kinds]


def build_speechmatics_v1():
    def build_span(name, start, end):
        return {"name": str(name), "time": str(start), "duration": str(end - start)}

    speakers = [build_span(speaker, words[0][1], words[-1][2]) for speaker, words in TURNS]
    return {"speakers": speakers, "words": [build_span(*token[2:]) for token in split_punctuation()]}


def build_elevenlabs():
    words = [
        {"text": token, "type": kind, "start": start, "end": end, "speaker_id": speaker}
        for speaker, text, start, end in WORDS
        for kind, token in (("word", text), ("spacing", " "), ("audio_event", "(door slams)"))
    ]
    return {"language_code": "eng", "text": "", "words": words}


def build_rev():
    def iter_elements(words):
        for text, start, end in words:
            yield {"type": "text", "value": text.rstrip(".?"), "ts": start, "end_ts": end}
            yield {"type": "punct", "value": text[-1] if text[-1] in ".?" else " "}

    return {"monologues": [{"speaker": speaker, "elements": list(iter_elements(words))} for speaker, words in TURNS]}


RESPONSES = {
    "Google v1": build_google_v1(),
    "Google v2": build_google_v2(),
    "Azure batch": build_azure_batch(),
    "Azure channels": build_azure_batch("channel"),
    "Azure fast": build_azure_fast(),
    "Speechmatics": build_speechmatics(),
    "Speechmatics live": build_speechmatics_messages(),
    "Speechmatics v1": build_speechmatics_v1(),
    "ElevenLabs": build_elevenlabs(),
    "Rev": build_rev(),
}


@pytest.mark.parametrize("name", RESPONSES)
def test_words_speakers_and_times_are_read(write_file, name):
    source = read_transcript(write_file("call.json", json.dumps(RESPONSES[name])))
    assert (source.format, source.notes) == (name.split()[0], ())
    assert list_word_rows(source.conversations[0]) == [(str(speaker), *word) for speaker, *word in WORDS]


def build_rows(*keys):
    return [dict(zip(keys, word, strict=True)) for word in WORDS]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        ({"text": "", "words": build_rows("spk_no", "word", "start", "end")}, "'words.spk_no': .* speakers"),
        ({"segments": build_rows("talker_index", "text", "start", "end")}, "speakers would be lost"),
        ({"speakers": [{"name": "A"}, {"name": "B"}], "words": build_rows("n", "word", "start", "end")}, "speakers"),
        (build_rows("n", "name", "start", "end"), "'name': .* words"),
        (build_rows("speaker", "value", "start", "end"), "'value': .* words"),
        (build_rows("speaker", "word", "offset", "duration"), "'offset': .* times"),
        ({"results": {"tokens": []}}, "not a known transcript"),
    ],
)
def test_unknown_shape_is_refused(write_file, data, cause):
    with pytest.raises(BadInputError, match=cause):
        read_transcript(write_file("call.json", json.dumps(data)))


@pytest.mark.parametrize(
    ("timing", "expected"), [("0:0:4.50 --> 0:0:4.700", 4.05), ("00:00:04.500 --> 00:00:04.700", 4.5)]
)
def test_unpadded_timestamps_count_milliseconds(write_file, timing, expected):
    source = read_transcript(write_file("call.vtt", f"WEBVTT\n\n{timing}\n<v Ann>Yes.</v>\n"))
    assert list_word_rows(source.conversations[0]) == [("Ann", "Yes.", expected, 4.7)]


@pytest.mark.parametrize(
    ("last_line", "expected"),
    [
        ("Transcribed by https://otter.ai", "left."),
        ("Transcript generated by Acme", "left."),
        ("Powered by coffee.", "coffee."),
    ],
)
def test_credit_line_is_not_speech(write_file, last_line, expected):
    source = read_transcript(write_file("call.txt", f"Ann  0:01\nAny news?\n\nBob  0:03\nIt left.\n\n{last_line}\n"))
    assert source.conversations[0].words[-1].text == expected
