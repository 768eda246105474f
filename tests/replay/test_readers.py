import gzip
import json
import unicodedata

import pytest
from praatio import textgrid

from crosstalk.errors import BadInputError
from crosstalk.replay import readers, replay
from crosstalk.replay.readers import read_transcript
from crosstalk.replay.readers.alignment import extract_spoken_words
from tests.replay.conversations import SAMPLES, WORDS, list_word_rows

WORD_TIMED = {
    "plain.json": ("JSON", "Ann", "Bob"),
    "words.csv": ("CSV", "Ann", "Bob"),
    "deepgram.json": ("Deepgram", "0", "1"),
    "deepgram-channels.json": ("Deepgram", "0", "1"),
    "deepgram-live.jsonl": ("Deepgram live", "0", "1"),
    "aws-speakers.json": ("AWS Transcribe", "spk_0", "spk_1"),
    "aws-channels.json": ("AWS Transcribe", "ch_0", "ch_1"),
    "assemblyai.json": ("AssemblyAI", "A", "B"),
    "whisperx.json": ("Whisper", "SPEAKER_00", "SPEAKER_01"),
    "call.ctm": ("CTM", "A", "B"),
}
TURN_TIMED = {
    "voices.vtt": "WebVTT",
    "teams.vtt": "WebVTT",
    "zoom.vtt": "WebVTT",
    "call.srt": "SRT",
    "call.stm": "STM",
    "call.TextGrid": "TextGrid",
    "call.eaf": "ELAN",
    "call.cha": "CHAT",
    "turns.csv": "CSV",
}
SAMPLE_NAMES = sorted(path.name for path in SAMPLES.iterdir())


def read_conversation(path):
    (conversation,) = read_transcript(path).conversations
    return conversation


def read_sample_text(name):
    return (SAMPLES / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", WORD_TIMED)
def test_word_timestamps_speakers_and_overlap_are_preserved(name):
    form, ann, bob = WORD_TIMED[name]
    source = read_transcript(SAMPLES / name)
    assert (source.format, source.notes) == (form, ())
    assert list_word_rows(source.conversations[0]) == [(ann if who == "Ann" else bob, *rest) for who, *rest in WORDS]
    assert not source.conversations[0].estimated


@pytest.mark.parametrize("name", TURN_TIMED)
def test_word_timestamps_are_estimated_from_turn_timestamps(name):
    source = read_transcript(SAMPLES / name)
    words = source.conversations[0].words
    assert source.format == TURN_TIMED[name]
    assert [(word.speaker.title(), word.text) for word in words] == [row[:2] for row in WORDS]
    edges = [(words[first].start, words[last].end) for first, last in ((0, 3), (4, 8), (9, 10))]
    assert edges == [(0.5, 1.7), (2.2, 4.1), (3.9, 5.0)]
    assert source.conversations[0].estimated == set(words)


def test_untimed_text_uses_default_speaking_rate():
    conversation = read_conversation(SAMPLES / "call.txt")
    assert [row[:2] for row in list_word_rows(conversation)] == [row[:2] for row in WORDS]
    assert conversation.words[4].start - conversation.words[3].end == pytest.approx(0.5)
    assert len(conversation.estimated) == len(WORDS)


def test_missing_speaker_labels_add_note():
    source = read_transcript(SAMPLES / "whisper.json")
    assert source.conversations[0].speakers == ["speaker"]
    assert "names no speakers" in source.notes[0]


def test_rttm_gives_only_statistics_and_silence_baseline():
    (file,) = replay(SAMPLES / "call.rttm", sweep=False).files
    assert list_word_rows(file.source.conversations[0]) == [
        ("Ann", "", 0.5, 1.7),
        ("Bob", "", 2.2, 4.1),
        ("Ann", "", 3.9, 5.0),
    ]
    assert list(file.summary.scores) == ["silence"]
    assert file.summary.scores["silence"].gap_mean_s == 0.7
    assert (file.summary.statistics.gaps.mean, file.summary.statistics.overlaps.mean) == (0.5, 0.2)


FILE_VARIANTS = {
    "Windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Latin": lambda text: text.encode("cp1252"),
    "decomposed": lambda text: unicodedata.normalize("NFD", text).encode(),
    "no last line break": lambda text: text.rstrip().encode(),
    "blank lines round it": lambda text: f"\n\n{text}\n\n".encode(),
}


@pytest.mark.parametrize("name", SAMPLE_NAMES)
def test_encoding_line_endings_and_gzip_do_not_affect_result(write_file, name):
    expected = list_word_rows(read_conversation(SAMPLES / name))
    for way, save in FILE_VARIANTS.items():
        assert list_word_rows(read_conversation(write_file(name.upper(), save(read_sample_text(name))))) == expected, (
            way
        )
    assert (
        list_word_rows(read_conversation(write_file(f"{name}.gz", gzip.compress(read_sample_text(name).encode()))))
        == expected
    )


@pytest.mark.parametrize("name", [name for name in SAMPLE_NAMES if not name.endswith((".ctm", ".stm"))])
def test_format_is_detected_from_content(write_file, name):
    assert list_word_rows(read_conversation(write_file("download.txt", read_sample_text(name)))) == list_word_rows(
        read_conversation(SAMPLES / name)
    )


@pytest.mark.parametrize("said", ["Faë Tîfô-Tuçvümî", "丹匪城袋" * 12])
def test_unusual_utf_8_is_not_misdetected(write_file, said):
    words = read_conversation(
        write_file("call.csv", read_sample_text("turns.csv").replace("Where is my order?", said))
    ).words
    assert words[0].text == said.split()[0]


def test_shift_jis_is_decoded_as_japanese(write_file):
    conversation = read_conversation(
        write_file("call.txt", "田中：こんにちは、注文の件です。\n佐藤：はい、どうぞ。\n".encode("cp932"))
    )
    assert (conversation.language, conversation.speakers) == ("ja", ["田中", "佐藤"])


@pytest.mark.parametrize(
    "table",
    [
        "Call of Monday\n\nWORD;Speaker;Start (s);End (s)\nhello;Ann;0,5;1,25\n;;;\nhi;Bob;2;2,5\n",
        "speaker\tstart_ms\tduration_ms\ttext\nAnn\t500\t750\thello\nBob\t2000\t500\thi\n",
        "speaker,start,end,text\nAnn,500,1250,hello\nBob,2000,2500,hi\n",
        "speaker,start,end,text\nAnn,０．５,0:01.25,hello\nBob,2s,00:00:02.500,hi\n",
    ],
)
def test_table_delimiter_headings_and_units_are_detected(write_file, table):
    assert list_word_rows(read_conversation(write_file("call.csv", table))) == [
        ("Ann", "hello", 0.5, 1.25),
        ("Bob", "hi", 2, 2.5),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "Weekly meeting\nDate: Monday\n\n[00:01] Ann: hello\nthere\n[00:05] Bob: note this: hi\n",
        "Ann  0:01\nhello there\n\nBob  0:05\nnote this: hi\n",
        "Ann (00:00:01): hello there\nBob (00:00:05): note this: hi\n",
    ],
)
def test_plain_text_accepts_title_timestamps_and_colons(write_file, text):
    actual = list_word_rows(read_conversation(write_file("call.txt", text)))
    assert [row[0] for row in actual] == ["Ann"] * 2 + ["Bob"] * 3
    assert (actual[0][1:3], actual[2][1:3]) == (("hello", 1), ("note", 5))


def test_speaker_label_variants_are_merged_with_note(write_file):
    source = read_transcript(write_file("call.csv", read_sample_text("words.csv").replace("Ann", "ann.", 1)))
    assert list_word_rows(source.conversations[0]) == WORDS
    assert '"ann." as "Ann"' in source.notes[0]


def test_plain_turn_list_preserves_timestamps(write_file):
    turns = [{"speaker": 7, "text": "hello \ud83d", "start": 3, "end": 4}]
    assert list_word_rows(read_conversation(write_file("call.json", {"turns": turns}))) == [("7", "hello", 3, 4)]


def test_lone_surrogate_is_replaced_and_surrogate_pair_is_preserved(write_file):
    word = {"speaker": "\U0001f600\ude00", "word": "a\ud83d", "start": 0, "end": 1}
    assert list_word_rows(read_conversation(write_file("call.json", [word]))) == [("\U0001f600\ufffd", "a\ufffd", 0, 1)]


def test_short_textgrid_reads_word_tiers_and_skips_phone_tiers(tmp_path):
    grid = textgrid.Textgrid(0, 5)
    for who in ("Ann", "Bob"):
        words = [(start, end, text) for speaker, text, start, end in WORDS if speaker == who]
        grid.addTier(textgrid.IntervalTier(f"{who} - phones", [(0.5, 0.6, "W")], 0, 5))
        grid.addTier(textgrid.IntervalTier(f"{who} - words", words, 0, 5))
    grid.save(str(path := tmp_path / "aligned.TextGrid"), "short_textgrid", includeBlankSpaces=False)
    path.write_bytes(path.read_bytes().rstrip())
    assert list_word_rows(read_conversation(path)) == WORDS


def test_nist_file_splits_into_recordings(write_file):
    both = read_sample_text("call.rttm") + read_sample_text("call.rttm").replace(" call ", " other ")
    assert [one.name for one in read_transcript(write_file("all.rttm", both)).conversations] == ["call", "other"]


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("so [laughter] yes {noise} <unk> (0.4) well", "so yes well"),
        ("<UNSURE>maybe</UNSURE> ((door shuts)) (coughs) no", "maybe no"),
        ("[laughter-really] th[e]- ↑go::od", "really th- good"),
        ("the lamp (the blue one) , please", "the lamp the blue one, please"),
    ],
)
def test_annotations_are_removed(written, spoken):
    assert extract_spoken_words(written) == spoken.split()


def test_single_speaker_files_are_joined_by_name(write_file):
    paths = [
        write_file(f"visit{visit}_{who}.json", [{"word": t, "start": a, "end": b} for s, t, a, b in WORDS if s == who])
        for visit in (1, 2)
        for who in ("Ann", "Bob")
    ]
    files = replay(*paths, join=True, policies=["silence"], sweep=False).files
    assert [list_word_rows(file.source.conversations[0]) for file in files] == [WORDS, WORDS]


def truncate_sample(name, at):
    return read_sample_text(name).partition(at)[0]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", "", "empty"),
        ("a.json", b"\x89PNG\0\0\0\xff\x81", "neither text nor a recording"),
        ("a.json", '[{"word": "hi",\n}]', "line 2, column 1: not valid JSON|line 1, column 15: not valid JSON"),
        ("a.json", "[" * 100_000, "nested too deeply"),
        ("a.json", '{"name": "a package"}', "not a known transcript"),
        ("a.json", json.dumps([{"word": "hi", "start": 2, "end": 1}]), "item 1: ends at 1 s, before it starts"),
        ("a.json", json.dumps([{"word": "hi", "start": 2, "end": 1e9}]), "item 1: .* between 0 and 7 days"),
        ("a.json", json.dumps([{"word": "." * 3000, "start": 1, "end": 2}]), "item 1: a word of more than"),
        ("a.json", read_sample_text("deepgram.json").replace("2.2", '"soon"'), r"alternatives\[0\].words\[4\].start"),
        ("a.jsonl", read_sample_text("deepgram-live.jsonl").replace("2.2", '"soon"'), r"message 5.channel.*start"),
        ("a.csv", "speaker,start,end,word\nAnn,0,1,hi\nAnn,soon,2,there\n", "line 3: 'soon' is not a time"),
        ("a.csv", "speaker,start,end,text\nAnn,0,1,hi, there\n", "line 2: more cells than headings"),
        ("a.vtt", read_sample_text("zoom.vtt").replace("00:00:02.200", "2 s"), r"(?i)line \d"),
        ("a.rttm", read_sample_text("call.rttm") + "SPEAKER call 1\n", "line 4: expected"),
        ("a.TextGrid", truncate_sample("call.TextGrid", "intervals [4]"), "cut short"),
        (
            "a.TextGrid",
            truncate_sample("call.TextGrid", "intervals [2]").replace("size = 3", "size = 1"),
            "1 of its 4 intervals",
        ),
        ("a.eaf", truncate_sample("call.eaf", "</TIER>"), "ELAN"),
        (
            "a.cha",
            read_sample_text("call.cha").replace("left", "<a> [/] " * 2000),
            "utterance 2: more than 2,000 marks",
        ),
        ("a.txt", "Only some prose.\n", "line 1: not a known format"),
        ("a.txt", ";; " * 1300 + "x", "line 1: not a known format"),
    ],
    ids=lambda value: value[:16] if isinstance(value, str) else None,
)
def test_invalid_file_error_names_location_and_cause(write_file, name, content, message):
    with pytest.raises(BadInputError, match=message):
        read_transcript(write_file(name, content))


def test_decompression_stops_at_size_limit(write_file, monkeypatch):
    monkeypatch.setattr(readers, "MAX_TEXT_BYTES", 2**20)
    with pytest.raises(BadInputError, match="more than 1 MB"):
        read_transcript(write_file("a.json.gz", gzip.compress(b" " * 2**22)))
