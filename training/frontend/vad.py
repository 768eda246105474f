"""Trains the neural VAD on simulated rooms. It needs PyTorch.

python -m training.frontend.vad CALLS.jsonl.gz
"""

import argparse
from multiprocessing import get_context
from pathlib import Path

import numpy as np
import torch
import webrtcvad
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save_file

from crosstalk.voice.frontend.features import FRAME_LENGTH, WINDOW_LENGTH, measure_windows, split_windows
from crosstalk.voice.frontend.vad_model import (
    CONTEXT_FRAMES,
    FEATURE_COUNT,
    REVISION_LAGS,
    STARTUP_S,
    WEBRTC_MODE,
    WEIGHTS_PATH,
    build_features,
)
from crosstalk.voice.speech import FRAME_S, LISTEN_RATE_HZ
from training.frontend.corpus import group_clips, load_recorded_utterances, synthesize_utterances
from training.frontend.rooms import RoomScene, simulate_scene

HIDDEN_SIZE, BATCH_SIZE, CHUNK_FRAMES = 96, 48, 128
SYNTHESIZED_COUNT, SCENE_COUNT, EPOCH_COUNT = 240, 18_000, 16
WORD_TOLERANCE_FRAMES = 7  # STT's word times are no more exact than this
BACKGROUND_FRAMES = 150
CONTINUATION_RATE = 0.2  # of scenes that start from the state after another, as in a long call whose room changes
LOSS_WEIGHTS = (1, 0.3, *(0.3 for _ in REVISION_LAGS))

_speakers = []  # of a worker process


class VADNetwork(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.input = torch.nn.Linear(2 * FEATURE_COUNT, 2 * HIDDEN_SIZE)
        self.hidden = torch.nn.Linear(2 * HIDDEN_SIZE, HIDDEN_SIZE)
        self.lstm = torch.nn.LSTM(HIDDEN_SIZE, HIDDEN_SIZE)
        self.head = torch.nn.Linear(HIDDEN_SIZE, len(LOSS_WEIGHTS))

    def forward(self, features, state):
        """`features` is indexed by frame and then by stream. Its first frame is only the second one's context."""
        hidden = self.input(torch.cat([features[1:], features[:-1]], -1)).relu()
        outputs, state = self.lstm(self.hidden(hidden).relu(), state)
        return self.head(outputs), state


def dilate_flags(flags, before, after):
    """Return whether each of `flags`, one of the `before` flags before it or one of the `after` after it is set."""
    return sliding_window_view(np.pad(flags, (before, after)), before + after + 1).any(1)


def build_examples(scene: RoomScene):
    """Return the features and the labels of the frames of `scene` that the model would run on, before any lag."""
    detector = webrtcvad.Vad(WEBRTC_MODE)
    frames = scene.samples.reshape(-1, FRAME_LENGTH)
    is_speech = np.array([detector.is_speech(frame.tobytes(), LISTEN_RATE_HZ) for frame in frames])
    indexes = np.flatnonzero(dilate_flags(is_speech, CONTEXT_FRAMES, 0))
    padded = np.pad(scene.samples.astype(np.float32), (WINDOW_LENGTH - FRAME_LENGTH, 0))
    measures_db = measure_windows(split_windows(padded)[indexes])
    features = build_features(measures_db, scene.user_db, is_startup=False)
    is_unknown = indexes < scene.first_known_index
    for is_startup in (False, True):
        selected = is_unknown & ((indexes * FRAME_S < STARTUP_S) == is_startup)
        features[selected] = build_features(measures_db[selected], None, is_startup)
    margins = WORD_TOLERANCE_FRAMES, WORD_TOLERANCE_FRAMES
    is_distant = dilate_flags(scene.is_distant, *margins) & ~dilate_flags(scene.is_near, *margins)
    has_background = dilate_flags(scene.is_distant, BACKGROUND_FRAMES, 0)
    labels = np.stack([scene.is_near, has_background, *(is_distant for _ in REVISION_LAGS)], 1)
    return features.astype(np.float16), labels[indexes]


def _simulate_example(seed):
    return build_examples(simulate_scene(np.random.default_rng(seed), _speakers))


def simulate_examples(speakers, seeds):
    """Return the examples of one scene for each of `seeds`. `speakers` holds a list of clips for each speaker."""
    _speakers[:] = speakers
    with get_context("fork").Pool() as pool:
        return pool.map(_simulate_example, seeds, 20)


class ExampleSet:
    """The scenes in chunks of `CHUNK_FRAMES`. The rest of each scene is omitted."""

    def __init__(self, examples):
        chunk_counts = [len(labels) // CHUNK_FRAMES for _, labels in examples]
        features, labels = (
            np.concatenate([array[: count * CHUNK_FRAMES] for array, count in zip(arrays, chunk_counts, strict=True)])
            for arrays in zip(*examples, strict=True)
        )
        for column, lag in enumerate(REVISION_LAGS, -len(REVISION_LAGS)):
            labels[:, column] = np.roll(labels[:, column], lag)
        self._features, self._labels = torch.from_numpy(features), torch.from_numpy(labels)
        self._scene_indexes = torch.repeat_interleave(torch.tensor(chunk_counts))
        self.step_count = sum(chunk_counts) // BATCH_SIZE

    def iterate_batches(self):
        """Yield the next chunk of `BATCH_SIZE` streams of shuffled scenes: its features, labels and scene indexes."""
        ranks = torch.randperm(int(self._scene_indexes[-1]) + 1)[self._scene_indexes]
        streams = ranks.argsort(stable=True)[: self.step_count * BATCH_SIZE].view(BATCH_SIZE, -1)
        offsets = torch.arange(-1, CHUNK_FRAMES)[:, None]
        for chunk_indexes in streams.T:
            indexes = chunk_indexes * CHUNK_FRAMES + offsets
            yield self._features[indexes].float(), self._labels[indexes[1:]].float(), self._scene_indexes[chunk_indexes]


def compute_losses(network, examples: ExampleSet):
    """Yield the loss of each output on each batch, with the state of `network` carried from one to the next."""
    state = previous_indexes = None
    for features, labels, scene_indexes in examples.iterate_batches():
        if state:
            is_kept = (scene_indexes == previous_indexes) | (torch.rand(BATCH_SIZE) < CONTINUATION_RATE)
            state = tuple(part.detach() * is_kept[:, None] for part in state)
        log_odds, state = network(features, state)
        previous_indexes = scene_indexes
        yield torch.nn.functional.binary_cross_entropy_with_logits(log_odds, labels, reduction="none").mean((0, 1))


def train_network(network, examples: ExampleSet, epoch_count, learning_rate=4e-3):
    """Train `network` by truncated backpropagation. Muon updates its inner matrices, and AdamW the rest."""
    matrices = {p for name, p in network.named_parameters() if p.ndim == 2 and not name.startswith("head")}
    optimizers = [
        torch.optim.Muon(list(matrices), learning_rate, weight_decay=0.03, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([p for p in network.parameters() if p not in matrices], learning_rate, weight_decay=0),
    ]
    step_count, weights = epoch_count * examples.step_count, torch.tensor(LOSS_WEIGHTS)
    schedules = [torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, step_count) for optimizer in optimizers]
    for epoch in range(epoch_count):
        total = 0
        for losses in compute_losses(network, examples):
            network.zero_grad()
            (losses @ weights).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 0.5)
            for component in (*optimizers, *schedules):
                component.step()
            total += losses.detach() / examples.step_count
        print(f"epoch {epoch + 1}: loss of each output {total.numpy().round(4)}", flush=True)


def export_network(network):
    """Write the weights of `network` in the layout of `VADModel`."""
    weights = {name: tensor.numpy() for name, tensor in network.state_dict().items()}
    scales = np.repeat([0.5, 0.5, 1, 0.5], HIDDEN_SIZE)
    weights["lstm.weight"] = (
        np.hstack([weights.pop(f"lstm.weight_{side}_l0") for side in ("ih", "hh")]) * scales[:, None]
    )
    weights["lstm.bias"] = (weights.pop("lstm.bias_ih_l0") + weights.pop("lstm.bias_hh_l0")) * scales
    save_file({name: array.astype(np.float16) for name, array in weights.items()}, WEIGHTS_PATH)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("calls", type=Path, help="the recorded calls, with audio/ID.opus beside the file")
    recorded = load_recorded_utterances(parser.parse_args().calls)
    speakers = group_clips(recorded) + 2 * group_clips(synthesize_utterances(recorded, SYNTHESIZED_COUNT))
    examples = ExampleSet(simulate_examples(speakers, range(SCENE_COUNT)))
    torch.manual_seed(0)
    network = VADNetwork()
    train_network(network, examples, EPOCH_COUNT)
    export_network(network)


if __name__ == "__main__":
    main()
