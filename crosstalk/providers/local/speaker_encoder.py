"""Speaker embeddings from Resemblyzer's LSTM and from the first two layers of Whisper tiny's encoder.

The LSTM reads linear powers, so it depends mostly on the lowest harmonics. Whisper's layers read logarithms, and make
different errors. `training/frontend/speaker_encoder.py` joins the two in one ONNX model.
"""

from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from crosstalk.providers.local import scheduler
from crosstalk.providers.local.scheduler import Priority
from crosstalk.resources import ASSETS
from crosstalk.voice.frontend.features import Floats, decode_pcm
from crosstalk.voice.frontend.speakers import Voiceprint

MODEL_PATH = ASSETS / "frontend" / "speaker_encoder.onnx"
HOP_LENGTH, HOP_S = 160, 0.01
_WINDOW = np.hanning(401)[:-1].astype(np.float32)
_MEAN_POWER = 10 ** (-22 / 10) * len(_WINDOW) / 2 * float(_WINDOW @ _WINDOW)  # of a spectrum at -22 dB of full scale
# The model is adapted to telephone calls, and would take a wider band for something that two speakers have in common.
_TELEPHONE_BIN_COUNT = 97
_SPEECH_RANGE = 1000  # 30 dB
_MARGIN_HOPS = 4
_WARM_UP_HOPS = 40


def compute_spectra(pcm: bytes) -> Floats:
    """Return the power spectra of the speech in `pcm`, without its silences and at a fixed level."""
    spectra = np.abs(np.fft.rfft(sliding_window_view(decode_pcm(pcm), len(_WINDOW))[::HOP_LENGTH] * _WINDOW)) ** 2 + 1
    spectra[:, _TELEPHONE_BIN_COUNT:] = 0
    powers = spectra.sum(axis=1)
    is_loud = np.pad(powers > powers.max() / _SPEECH_RANGE, _MARGIN_HOPS)
    is_speech = sliding_window_view(is_loud, 2 * _MARGIN_HOPS + 1).any(axis=1)
    return np.asarray(spectra[is_speech] * (_MEAN_POWER / powers[is_speech].mean()), np.float32)


class LocalSpeakerEncoder:
    """Implements `SpeakerEncoder` with the model at `path`. Safe to share between threads."""

    def __init__(self, path: Path = MODEL_PATH) -> None:
        import onnxruntime  # slow to import, and unused if STT tells the speakers apart

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the scheduler already has a thread for each core
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    async def embed_speech(self, pcm: bytes) -> Voiceprint:
        return await scheduler.run_job(Priority.FINAL_STT, lambda: self.compute_voiceprint(pcm))

    def compute_voiceprint(self, pcm: bytes) -> Voiceprint:
        """The blocking form of `embed_speech`."""
        return Voiceprint.from_embeddings(*self.compute_embeddings(pcm))

    def compute_embeddings(self, pcm: bytes) -> tuple[Floats, Floats, float]:
        """Return the LSTM's mean output for `pcm`, the spectral embedding, and the duration of the speech in it."""
        outputs, spectral = self._session.run(None, {"spectra": compute_spectra(pcm)[:, None]})
        voice = outputs[min(_WARM_UP_HOPS, len(outputs) // 2) :, 0].mean(axis=0)
        return voice, spectral[0], len(outputs) * HOP_S
