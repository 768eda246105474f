"""Encode a corpus for training: python -m training.prepare CORPUS.jsonl.gz OUT.npz"""

import argparse
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from crosstalk.turns.transcript import Word
from training.corpus import encode_conversation, is_held_out, read_conversations


def write_encoded_corpus(conversations: Iterable[list[Word]], path: Path) -> None:
    """Write the tokens, timing cues and labels of `conversations` to `path`, for `training.feed.Corpus`."""
    token_ids: dict[str, int] = {}
    ids, cues, labels = [], [], []
    for encoded in map(encode_conversation, conversations):
        ids.append(np.array([token_ids.setdefault(token, len(token_ids)) for token in encoded.tokens], np.int32))
        cues.append(encoded.cues)
        labels.append(encoded.labels)
    np.savez(
        path,
        tokens=np.array(list(token_ids)),
        ids=np.concatenate(ids),
        cues=np.concatenate(cues),
        labels=np.concatenate(labels),
        lengths=np.array([len(row) for row in ids]),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("out", type=Path)
    parser.add_argument("--part", choices=["all", "kept", "held-out"], default="all", help="which AMI groups to encode")
    args = parser.parse_args()

    conversations = (
        words
        for name, words in read_conversations(args.corpus)
        if args.part == "all" or is_held_out(name) == (args.part == "held-out")
    )
    write_encoded_corpus(conversations, args.out)


if __name__ == "__main__":
    main()
