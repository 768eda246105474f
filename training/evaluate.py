"""Report the predictor's AUC and calibration at real pauses: python -m training.evaluate CORPUS.jsonl.gz..."""

import argparse
import asyncio
import itertools
from pathlib import Path

import numpy as np

from crosstalk.providers.local.turn_model.predictor import WEIGHTS_DIRECTORY, LocalPredictor
from crosstalk.turns.transcript import Word
from training.corpus import UNLABELLED, compute_labels, is_held_out, read_conversations, split_segments

BIN_EDGES = (0, 0.15, 0.35, 0.65, 0.85, 1)


def compute_auc(probabilities: np.ndarray, changed: np.ndarray) -> float:
    """Return the area under the ROC curve of `probabilities` for the boolean labels `changed`."""
    holds = np.sort(probabilities[~changed])
    wins = holds.searchsorted(probabilities[changed], "left") + holds.searchsorted(probabilities[changed], "right")
    return wins.mean() / (2 * len(holds))


def equalize_durations(words: list[Word]) -> list[Word]:
    """Return `words` with each segment's duration divided equally, as from an STT without word timestamps."""
    retimed = {}
    for segment in split_segments(words):
        times = np.linspace(segment[0].start, segment[-1].end, len(segment) + 1).tolist()
        retimed |= {
            word: Word(word.speaker, word.text, *times[index : index + 2]) for index, word in enumerate(segment)
        }
    return [retimed[word] for word in words]


def format_row(name: str, probabilities: np.ndarray, changed: np.ndarray) -> str:
    """Return a Markdown row with the pause count, AUC, Brier score and speaker-change rate in each bin."""
    bins = [changed[np.digitize(probabilities, BIN_EDGES[1:-1]) == index] for index in range(len(BIN_EDGES) - 1)]
    cells = [f"{outcomes.mean():.0%} of {len(outcomes)}" if len(outcomes) else "none" for outcomes in bins]
    brier = np.mean((probabilities - changed) ** 2)
    return (
        f"| {name} | {len(changed)} | {compute_auc(probabilities, changed):.3f} | {brier:.3f} | {' | '.join(cells)} |"
    )


async def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, nargs="+")
    parser.add_argument("--weights", type=Path, default=WEIGHTS_DIRECTORY)
    parser.add_argument("--held-out", action="store_true", help="only the AMI groups that are excluded from training")
    parser.add_argument("--even", action="store_true", help="give all words of a segment the same duration")
    args = parser.parse_args()

    predictor = LocalPredictor(args.weights)
    print("| Corpus | Pauses | AUC | Brier |", *(f"{low} to {high} |" for low, high in itertools.pairwise(BIN_EDGES)))
    print("|---" * (3 + len(BIN_EDGES)) + "|")
    for corpus in args.corpora:
        probabilities, changed = [], []
        for name, words in read_conversations(corpus):
            if is_held_out(name) or not args.held_out:
                predictions = await predictor.predict_all(equalize_durations(words) if args.even else words)
                predicted = dict(zip(words, predictions, strict=True))
                for word, (change, _, _) in compute_labels(words).items():
                    if change != UNLABELLED:
                        probabilities.append(predicted[word].p_change)
                        changed.append(change == 1)
        print(format_row(corpus.name, np.array(probabilities), np.array(changed)))


if __name__ == "__main__":
    asyncio.run(main())
