"""Train all of the predictor's weights: python -m training.reproduce DATA WORK

DATA holds turns/switchboard-train.jsonl.gz, turns/ami.jsonl.gz, calls/train.jsonl.gz and calls/audio/. The weights
are written to WORK/predictor. A step whose output is already in WORK is skipped, so an interrupted run resumes.
"""

import argparse
import copy
import random
import subprocess
import sys
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import save_file

from crosstalk.providers.local.turn_model.decoder import FUSION_FILE, LSTM_FILE, TRANSFORMER_FILE
from crosstalk.providers.local.turn_model.lstm import TurnLSTM
from training.calls import extract_complete_turns
from training.corpus import read_conversations, write_conversations
from training.cross_validation import fit_last_stage
from training.feed import Corpus
from training.fine_tune import fine_tune
from training.prepare import write_encoded_corpus
from training.recorded_calls import RecordedCall, generate_variants, read_recorded_calls, transcribe_calls
from training.transformer import Transformer, export_transformer, load_pretrained_transformer

RECOGNIZED_CALL_COUNT = 200
GENERAL_STEPS, CALL_STEPS = 2400, 960


def run_module(output: Path, *arguments: object) -> None:
    if not output.exists():
        subprocess.run([sys.executable, "-m", *map(str, arguments)], check=True)


def train_lstm(data: Path, work: Path) -> TurnLSTM:
    """Encode the corpora of transcripts, and train the LSTM on them."""
    switchboard, generated = data / "turns/switchboard-train.jsonl.gz", work / "generated.jsonl.gz"
    chats, meetings, calls = (work / f"{name}.npz" for name in ("chats", "meetings", "calls"))
    run_module(generated, "training.calls", switchboard, generated, "--calls", 22_000, "--seed", 5)
    run_module(calls, "training.prepare", generated, calls)
    run_module(chats, "training.prepare", switchboard, chats)
    run_module(meetings, "training.prepare", data / "turns/ami.jsonl.gz", meetings, "--part", "kept")

    def list_corpora(*shares: float) -> list[object]:
        rows = zip((chats, meetings, calls), ("chat", "meeting", "call"), shares, strict=True)
        return [argument for row in rows for argument in ("--corpus", *row)]

    first, last, weights = work / "first.pt", work / "last.pt", work / "predictor" / LSTM_FILE
    first_options = ("--steps", 13_000, "--rate", 4e-3, 1e-3, "--word-weight", 0.6, *list_corpora(0.7, 0.08, 0.22))
    last_options = ("--steps", 4000, "--rate", 1e-3, 0, "--word-weight", 0.4, *list_corpora(0.53, 0.04, 0.43))
    run_module(weights, "training.train", first, *first_options)
    run_module(weights, "training.train", last, "--start", first, "--seed", 6, *last_options)
    run_module(weights, "training.export", last, weights)
    return TurnLSTM(weights)


class TransformerTrainer:
    """Fine-tunes MiniLM on general conversation once, and from there on any subset of the recorded `calls`."""

    def __init__(self, data: Path, work: Path, vocabulary: list[str], calls: list[RecordedCall]) -> None:
        self._work, self._vocabulary, self._rng = work, vocabulary, np.random.default_rng(0)
        genres = {"chats": "chat", "meetings": "meeting", "calls": "call"}
        self._corpora = [Corpus(work / f"{name}.npz", vocabulary, genre) for name, genre in genres.items()]
        conversations = islice(read_conversations(data / "turns/switchboard-train.jsonl.gz"), 200)
        self._other_turns = [turn for _, words in conversations for turn in extract_complete_turns(words)]
        if not (recognized_path := work / "recognized.jsonl.gz").exists():
            write_conversations(recognized_path, list(transcribe_calls(calls[:RECOGNIZED_CALL_COUNT])))
        self._recognized = dict(read_conversations(recognized_path))

        self.general_model = load_pretrained_transformer(vocabulary)
        self._fine_tune_once("general", self.general_model, (0.62, 0.07, 0.31), GENERAL_STEPS, 3e-4)

    def train_on_calls(self, name: str, calls: list[RecordedCall]) -> Transformer:
        """Return the general model after fine-tuning all but its first layer on `calls` and the general corpora."""
        model = copy.deepcopy(self.general_model)
        for module in (model.cues, model.norm, *model.layers[:1]):
            module.requires_grad_(False)
        self._fine_tune_once(name, model, (0.25, 0.03, 0.12, 0.6), CALL_STEPS, 1.2e-4, calls)
        return model

    def _fine_tune_once(
        self,
        name: str,
        model: Transformer,
        shares: tuple[float, ...],
        step_count: int,
        learning_rate: float,
        calls: list[RecordedCall] | None = None,
    ) -> None:
        if (checkpoint := self._work / f"{name}.pt").exists():
            model.load_state_dict(torch.load(checkpoint))
            return
        corpora = [*self._corpora, self._encode_calls(name, calls)] if calls else self._corpora
        fine_tune(model, list(zip(corpora, shares, strict=True)), step_count, learning_rate, self._rng)
        torch.save(model.state_dict(), checkpoint)

    def _encode_calls(self, name: str, calls: list[RecordedCall]) -> Corpus:
        rng, path = random.Random(0), self._work / f"{name}.npz"
        variants = (
            words
            for call in calls
            for words in generate_variants(
                call.words, self._recognized.get(call.id, call.words), self._other_turns, rng
            )
        )
        write_encoded_corpus(variants, path)
        return Corpus(path, self._vocabulary, "call")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("work", type=Path)
    args = parser.parse_args()
    torch.set_num_threads(1)
    torch.set_flush_denormal(True)
    torch.manual_seed(0)
    (output_directory := args.work / "predictor").mkdir(parents=True, exist_ok=True)

    lstm = train_lstm(args.data, args.work)
    calls = read_recorded_calls(args.data / "calls/train.jsonl.gz")
    trainer = TransformerTrainer(args.data, args.work, lstm.vocabulary, calls)
    export_transformer(trainer.train_on_calls("final", calls), output_directory / TRANSFORMER_FILE)
    fusion_weights = fit_last_stage(calls, lstm, trainer.general_model, trainer.train_on_calls)
    save_file(fusion_weights, output_directory / FUSION_FILE)


if __name__ == "__main__":
    main()
