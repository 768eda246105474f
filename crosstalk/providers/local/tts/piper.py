"""Streaming Piper inference. The model is split in two, so that playback starts before a sentence is fully synthesized.

The planner produces a spectral frame for each 12 ms, and each phoneme's duration. The decoder, which takes most of the
time, converts any range of those frames to samples.
"""

import json
import re
import shutil
from collections.abc import Iterator
from itertools import accumulate
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from piper_tts import PiperConfig, PiperVoice

from crosstalk.providers.local import model_cache
from crosstalk.providers.local.tts import transliteration

Samples = NDArray[np.float32]

_FIRST_FRAMES = 24  # 0.28 s: quick to decode, and long enough to play while the next chunk is decoded
_MAX_FRAMES = 128  # chunks double in size up to this, which keeps every job short
_CONTEXT_FRAMES = 8  # decoded again on each side of a chunk; with fewer, the boundaries click
_MAX_PHONEMES = 400  # attention is quadratic, so a sentence that never ends is cut at a space
_PEAK = 0.6  # leaves headroom for a sentence louder than the one that set the gain
_UNSUPPORTED_CHARACTERS = re.compile(r"[\[\]\x00-\x1f\ud800-\udfff]")  # Piper would read what lies in [[ ]] as phonemes


class Piper:
    """Implements `Synthesizer` with the voice `name` from the repository `source`. It blocks, and is thread-safe.

    If `is_deterministic`, the model samples no noise: a text always has the same audio, with a flatter delivery.
    """

    def __init__(self, source: str, name: str, *, is_deterministic: bool = False) -> None:
        model_directory = model_cache.ensure_converted(
            f"piper-{source}-{name}", source, lambda model_directory: _convert_model(source, name, model_directory)
        )
        self.config = PiperConfig.from_dict(json.loads((model_directory / "voice.json").read_bytes()))
        if is_deterministic:
            self.config.noise_scale = self.config.noise_w_scale = 0.0
        self._planner, self._decoder = (
            _create_session(model_directory / f"{half}.onnx") for half in ("planner", "decoder")
        )
        self._phonemizer = PiperVoice(self._planner, self.config)
        self.sample_rate: int = self.config.sample_rate
        self._is_english = name.startswith("en_")
        self._gain = 1.0
        self._gain = _PEAK / max(
            float(np.abs(chunk).max()) for chunk, _ in self.synthesize_chunks("Hello, how are you?")
        )

    def synthesize_chunks(self, text: str) -> Iterator[tuple[Samples, list[float]]]:
        """Yield short audio chunks, each with the end times of further words of `text.split()`."""
        words = [_UNSUPPORTED_CHARACTERS.sub(" ", word) for word in text.split()]
        if self._is_english:
            words = transliteration.transliterate_english(words)
        sentences = [
            part for sentence in self._phonemizer.phonemize(" ".join(words)) for part in _split_sentence(sentence)
        ]
        pending = self._find_last_phonemes(words, [phoneme for sentence in sentences for phoneme in sentence])
        frame_s = self.config.hop_length / self.sample_rate
        phoneme_offset = frame_offset = 0
        for sentence in sentences:
            plan, phoneme_ends = self._plan_sentence(sentence)
            ends = []
            while pending and pending[0] < phoneme_offset + len(sentence):
                ends.append((frame_offset + phoneme_ends[pending.pop(0) - phoneme_offset]) * frame_s)
            for chunk in self._decode_frames(plan):
                yield chunk, ends
                ends = []
            phoneme_offset += len(sentence)
            frame_offset += plan["frames"].shape[2]

    def _find_last_phonemes(self, words: list[str], phonemes: list[str]) -> list[int]:
        """Return the index in `phonemes` of each word's last phoneme.

        Spaces are unreliable: "42" is two spoken words and "in the" may be one. So each word is weighted by its phoneme
        count in isolation.
        """
        sounds = [index for index, phoneme in enumerate(phonemes) if _is_sound(phoneme)]
        if not sounds:
            return []
        weights = [sum(_is_sound(p) for part in self._phonemizer.phonemize(word) for p in part) for word in words]
        scale = len(sounds) / max(1, sum(weights))
        return [sounds[max(0, round(total * scale) - 1)] for total in accumulate(weights)]

    def _plan_sentence(self, sentence: list[str]) -> tuple[dict[str, Samples], list[float]]:
        """Return the decoder's inputs, and the frame at which each phoneme ends."""
        config = self.config
        known = [phoneme for phoneme in sentence if phoneme in config.phoneme_id_map]
        ids = self._phonemizer.phonemes_to_ids(known)
        inputs = {
            "input": np.array([ids], np.int64),
            "input_lengths": np.array([len(ids)], np.int64),
            "scales": np.array([config.noise_scale, config.length_scale, config.noise_w_scale], np.float32),
        }
        if config.num_speakers > 1:
            inputs["sid"] = np.zeros(1, np.int64)
        names = [output.name for output in self._planner.get_outputs()]
        plan = dict(zip(names, self._planner.run(None, inputs), strict=True))
        # The ids are a start mark, then each phoneme, each followed by a pad.
        ends = np.cumsum(plan.pop("lengths").ravel())[1::2]
        counts = accumulate(int(phoneme in config.phoneme_id_map) for phoneme in sentence)
        return plan, [float(ends[count]) for count in counts]

    def _decode_frames(self, plan: dict[str, Samples]) -> Iterator[Samples]:
        frames, hop = plan["frames"], self.config.hop_length
        start, size = 0, _FIRST_FRAMES
        while start < frames.shape[2]:
            before = min(start, _CONTEXT_FRAMES)
            run = frames[:, :, start - before : start + size + _CONTEXT_FRAMES]
            samples = self._decoder.run(None, plan | {"frames": run})[0].ravel()
            yield samples[before * hop : (before + size) * hop] * self._gain
            start, size = start + size, min(2 * size, _MAX_FRAMES)


def _is_sound(phoneme: str) -> bool:
    return phoneme.isalpha() and phoneme not in "ˈˌː"  # stress and length differ between a word alone and in a phrase


def _split_sentence(sentence: list[str]) -> Iterator[list[str]]:
    while sentence:
        cut = len(sentence)
        if cut > _MAX_PHONEMES:
            cut = max((i + 1 for i in range(_MAX_PHONEMES) if sentence[i] == " "), default=_MAX_PHONEMES)
        yield sentence[:cut]
        sentence = sentence[cut:]


def _create_session(file: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_mem_pattern = False  # it remembers a layout for every length ever spoken
    return onnxruntime.InferenceSession(file, options, providers=["CPUExecutionProvider"])


def _convert_model(source: str, name: str, model_directory: Path) -> None:
    import onnx
    from onnx.helper import make_tensor_value_info

    locale, speaker, quality = name.split("-")
    path = f"{locale.partition('_')[0]}/{locale}/{speaker}/{quality}/{name}.onnx"
    shutil.copyfile(model_cache.fetch_file(source, f"{path}.json"), model_directory / "voice.json")
    model = onnx.load(model_cache.fetch_file(source, path))
    nodes = model.graph.node

    # The tensors that cross the cut. Only a voice with several speakers has the last.
    crossing = {"lengths": next(node.output[0] for node in nodes if node.op_type == "Ceil")}
    entries = {"frames": "dec.conv_pre.weight", "speaker": "dec.cond.weight"}
    crossing |= {label: node.input[0] for label, weight in entries.items() for node in nodes if weight in node.input}
    labels = {tensor: label for label, tensor in crossing.items()}
    for node in nodes:
        node.input[:] = [labels.get(tensor, tensor) for tensor in node.input]
        node.output[:] = [labels.get(tensor, tensor) for tensor in node.output]
    model.graph.value_info.extend(
        make_tensor_value_info(label, onnx.TensorProto.FLOAT, [None] * 3) for label in crossing
    )

    cut = onnx.utils.Extractor(model).extract_model
    onnx.save(cut([tensor.name for tensor in model.graph.input], list(crossing)), model_directory / "planner.onnx")
    onnx.save(cut(list(crossing)[1:], ["output"]), model_directory / "decoder.onnx")
