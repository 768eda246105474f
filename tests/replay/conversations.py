"""Test conversations. Every file in samples/ contains the conversation in `WORDS`."""

from pathlib import Path

SAMPLES = Path(__file__).parent / "samples"
WORDS = [
    ("Ann", "Where", 0.5, 0.8),
    ("Ann", "is", 0.8, 1.0),
    ("Ann", "my", 1.0, 1.2),
    ("Ann", "order?", 1.2, 1.7),
    ("Bob", "It", 2.2, 2.4),
    ("Bob", "left", 2.4, 2.8),
    ("Bob", "the", 2.8, 3.0),
    ("Bob", "café,", 3.0, 3.5),
    ("Bob", "today.", 3.5, 4.1),
    ("Ann", "Thanks,", 3.9, 4.4),
    ("Ann", "goodbye.", 4.4, 5.0),
]


def build_words(*lines):
    """Return the plain JSON words for `lines` of (speaker, start, text). Each word lasts 0.5 s."""
    return [
        {
            "speaker": speaker,
            "word": word,
            "start": round(start + index / 2, 3),
            "end": round(start + index / 2 + 0.5, 3),
        }
        for speaker, start, text in lines
        for index, word in enumerate(text.split())
    ]


def list_word_rows(conversation):
    return [(word.speaker, word.text, word.start, word.end) for word in conversation.words]
