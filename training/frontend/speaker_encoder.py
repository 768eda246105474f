"""Builds the speaker encoder's ONNX model, and adapts it to telephone calls. It needs PyTorch and transformers.

    pip download --no-deps Resemblyzer==0.1.4
    python -m training.frontend.speaker_encoder Resemblyzer-0.1.4-py3-none-any.whl CALLS.jsonl.gz

The adaptation is within-class covariance normalization (WCCN): it shrinks the directions in which one speaker's
utterances differ, and those in which a browser's noise suppression changes an utterance. Resemblyzer's checkpoint is a
pickle, so use only the publisher's wheel.
"""

import argparse
import io
import zipfile
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from pywebrtc_audio import NoiseSuppressor
from safetensors.numpy import load_file
from transformers.audio_utils import mel_filter_bank

from crosstalk.providers.local.model_cache import fetch_file
from crosstalk.providers.local.speaker_encoder import MODEL_PATH, LocalSpeakerEncoder
from crosstalk.voice.frontend.diarizer import MAX_PHRASE_S
from crosstalk.voice.frontend.features import TYPICAL_SPEECH_DB, encode_pcm
from crosstalk.voice.speech import LISTEN_RATE_HZ
from training.frontend.acoustics import scale_to_peak
from training.frontend.corpus import Utterance, load_recorded_utterances

VOICE_SIZE, SPECTRAL_SIZE, LAYER_COUNT, BIN_COUNT = 256, 768, 3, 201
VOICE_REGULARIZATION, SPECTRAL_REGULARIZATION = 3.0, 0.6  # relative to the mean variance; the corpus has few speakers
SUPPRESSION_WEIGHT = 0.5
NOISE_RMS = 12


def load_weights(wheel_path: Path):
    """Return the arrays of Resemblyzer and of Whisper tiny, by name."""
    checkpoint = io.BytesIO(zipfile.ZipFile(wheel_path).read("resemblyzer/pretrained.pt"))
    state = torch.load(checkpoint, map_location="cpu", weights_only=False)["model_state"]
    whisper_weights = load_file(fetch_file("openai/whisper-tiny", "model.safetensors"))
    return {name: tensor.numpy() for name, tensor in state.items()} | whisper_weights


class GraphBuilder:
    """The nodes and the initializers of an ONNX graph."""

    def __init__(self):
        self.nodes, self.initializers = [], []

    def add_node(self, operator, *inputs, **attributes):
        """Return the output's name. An input is a name or a constant."""
        names = [value if isinstance(value, str) else self.add_constant(np.asarray(value)) for value in inputs]
        self.nodes.append(helper.make_node(operator, names, [f"value_{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def add_constant(self, array):
        """Return the name of `array`. Unless it holds integers, it is stored in half precision."""
        name, is_integer = f"weight_{len(self.initializers)}", array.dtype.kind == "i"
        self.initializers.append(numpy_helper.from_array(array if is_integer else array.astype(np.float16), name))
        return name if is_integer else self.add_node("Cast", name, to=TensorProto.FLOAT)

    def add_mel_filters(self, band_count):
        filters = mel_filter_bank(BIN_COUNT, band_count, 0, LISTEN_RATE_HZ / 2, LISTEN_RATE_HZ, "slaney", "slaney")
        return self.add_node("MatMul", "spectra", filters)


def add_voice_encoder(graph: GraphBuilder, weights):
    """Add Resemblyzer's LSTM, whose output for each frame is a unit embedding."""

    def get_gates(kind, layer):
        """Return the parameter in ONNX's gate order."""
        gates = np.split(weights[f"lstm.{kind}_l{layer}"], 4)
        return np.concatenate([gates[index] for index in (0, 3, 1, 2)])[None]

    add_node, output = graph.add_node, graph.add_mel_filters(40)
    for layer in range(LAYER_COUNT):
        matrices = get_gates("weight_ih", layer), get_gates("weight_hh", layer)
        biases = np.hstack([get_gates("bias_ih", layer), get_gates("bias_hh", layer)])
        output = add_node("Squeeze", add_node("LSTM", output, *matrices, biases, hidden_size=VOICE_SIZE), [1])
    output = add_node("Add", add_node("MatMul", output, weights["linear.weight"].T), weights["linear.bias"])
    return add_node("LpNormalization", add_node("Relu", output))


def add_spectral_encoder(graph: GraphBuilder, weights):
    """Add Whisper's two convolutions, whose output is the mean and the standard deviation of each channel over time."""
    add_node, powers = graph.add_node, graph.add_mel_filters(80)
    # As in Whisper, the levels span 80 dB, and 40 dB is one unit. The peak is at the level of typical speech.
    powers = add_node("Div", powers, add_node("ReduceMax", powers))
    levels = add_node("Max", add_node("Div", add_node("Log", powers), 4 * np.log(10)), -2.0)
    output = add_node("Transpose", add_node("Add", levels, 1.25), perm=[1, 2, 0])
    for layer in (1, 2):
        parameters = (weights[f"model.encoder.conv{layer}.{kind}"] for kind in ("weight", "bias"))
        output = add_node("Gelu", add_node("Conv", output, *parameters, pads=[1, 1], strides=[layer]))
    means = add_node("ReduceMean", output, [2])
    deviations = add_node("Sqrt", add_node("ReduceMean", add_node("Pow", add_node("Sub", output, means), 2.0), [2]))
    return add_node("Flatten", add_node("Concat", means, deviations, axis=1))


def write_model(weights, projections):
    """Write the model. `projections` has the mean to subtract from each of its two outputs, and the matrix to apply."""
    graph, outputs = GraphBuilder(), []
    branches = (add_voice_encoder, ["frames", 1, VOICE_SIZE]), (add_spectral_encoder, [1, SPECTRAL_SIZE])
    for (add_encoder, shape), (mean, matrix) in zip(branches, projections, strict=True):
        output = graph.add_node("MatMul", graph.add_node("Sub", add_encoder(graph, weights), mean), matrix)
        outputs.append(helper.make_tensor_value_info(output, TensorProto.FLOAT, shape))
    inputs = [helper.make_tensor_value_info("spectra", TensorProto.FLOAT, ["frames", 1, BIN_COUNT])]
    proto = helper.make_graph(graph.nodes, "speaker_encoder", inputs, outputs, graph.initializers)
    onnx.save(helper.make_model(proto, opset_imports=[helper.make_opsetid("", 20)], ir_version=9), MODEL_PATH)


def fit_projection(embeddings, suppressed_embeddings, speakers, scales, regularization):
    """Return the mean of the speakers' centroids, and the WCCN matrix, whose outputs have a mean squared norm of 1.

    The regularization is uniform after each dimension is divided by its entry of `scales`.
    """
    groups = [embeddings[speakers == speaker] for speaker in np.unique(speakers)]
    residuals = np.concatenate([group - group.mean(0) for group in groups]) / scales
    changes = (suppressed_embeddings - embeddings) / scales
    variances, directions = np.linalg.eigh(residuals.T @ residuals + SUPPRESSION_WEIGHT * changes.T @ changes)
    matrix = directions / np.sqrt(variances / variances.mean() + regularization) / scales[:, None]
    mean = np.mean([group.mean(0) for group in groups if len(group) >= 5], 0)
    return mean, matrix / np.sqrt(np.square((embeddings - mean) @ matrix).sum(1).mean())


def embed_clips(encoder: LocalSpeakerEncoder, clips):
    """Return the voice embeddings and the spectral embeddings of `clips`."""
    return map(np.array, zip(*(encoder.compute_embeddings(encode_pcm(clip))[:2] for clip in clips), strict=True))


def export_encoder(weights, utterances: list[Utterance]):
    write_model(weights, [(np.zeros(size), np.eye(size)) for size in (VOICE_SIZE, SPECTRAL_SIZE)])
    encoder, rng, max_length = LocalSpeakerEncoder(), np.random.default_rng(0), round(MAX_PHRASE_S * LISTEN_RATE_HZ)
    utterances = [utterance for utterance in utterances if len(utterance.text.split()) >= 3]
    speakers = np.array([utterance.speaker for utterance in utterances])
    clips = [scale_to_peak(utterance.samples[:max_length], TYPICAL_SPEECH_DB) for utterance in utterances]
    clips = [clip + rng.normal(0, NOISE_RMS, len(clip)) for clip in clips]
    # A new suppressor takes the start of the speech for noise, as a browser's does when it has had only silence.
    suppressed_clips = [
        NoiseSuppressor(level=2).process(np.frombuffer(encode_pcm(clip), "<i2")) * rng.uniform(1, 3) for clip in clips
    ]
    voices, spectra = embed_clips(encoder, clips)
    suppressed_voices, suppressed_spectra = embed_clips(encoder, suppressed_clips)
    scales = spectra.std(0) + 0.1 * spectra.std(0).mean()
    projections = [
        fit_projection(voices, suppressed_voices, speakers, np.ones(VOICE_SIZE), VOICE_REGULARIZATION),
        fit_projection(spectra, suppressed_spectra, speakers, scales, SPECTRAL_REGULARIZATION),
    ]
    write_model(weights, projections)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", type=Path)
    parser.add_argument("calls", type=Path, help="the recorded calls, with audio/ID.opus beside the file")
    args = parser.parse_args()
    export_encoder(load_weights(args.wheel), load_recorded_utterances(args.calls))


if __name__ == "__main__":
    main()
