"""The converters run only with an empty cache, so the other tests do not reach them after their first run."""

import json
import shutil

import numpy as np
import pytest

from crosstalk.config.providers import EmbeddedSettings
from crosstalk.providers.local import encoder, model_cache
from crosstalk.providers.local.mel_filters import build_mel_filters
from crosstalk.providers.local.whisper.convert import ensure_whisper_directory
from crosstalk.providers.local.whisper.features import FFT_SIZE


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(model_cache, "get_cache_directory", lambda: tmp_path)


def test_whisper_without_published_mel_filters_is_converted_to_a_loadable_model(tmp_path):
    from ctranslate2.models import Whisper

    (source_directory := tmp_path / "source").mkdir()
    for name in ("config.json", "generation_config.json", "tokenizer.json", "model.safetensors"):
        shutil.copy(model_cache.fetch_file(EmbeddedSettings().whisper, name), source_directory / name)
    (source_directory / "preprocessor_config.json").write_text("{}")  # whisper-large-v3's has no `mel_filters`
    model_directory = ensure_whisper_directory(str(source_directory))
    assert model_directory.parent == tmp_path
    assert Whisper(str(model_directory)).is_multilingual


def test_converted_reranker_prefers_the_relevant_passage():
    reranker = encoder.Encoder("cross-encoder/ms-marco-MiniLM-L6-v2", max_tokens=64, streams=1)
    outputs = reranker.encode_texts(["Delivery costs 5 dollars.", "Cats sleep a lot."], "How much is delivery?")
    relevant_logit, irrelevant_logit = (reranker.compute_logit(states) for _, states in outputs)
    assert relevant_logit > irrelevant_logit + 5


def test_computed_mel_filters_equal_the_published_ones():
    settings_file = model_cache.fetch_file(EmbeddedSettings().whisper, "preprocessor_config.json")
    expected = json.loads(settings_file.read_bytes())["mel_filters"]
    np.testing.assert_allclose(build_mel_filters(len(expected), FFT_SIZE), expected, atol=1e-7)
