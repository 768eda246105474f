"""The disk cache of embeddings."""

import numpy as np
import pytest

from crosstalk.nlu.embedding_cache import EmbeddingCache


async def list_computed_texts(data_directory, texts, model="model"):
    """Load `texts` through a new cache, check their arrays, and return the texts that were not cached."""
    computed_texts = []

    async def compute_arrays(missing):
        computed_texts.extend(missing)
        return {text: np.array([len(text)], np.float32) for text in missing}

    arrays = await EmbeddingCache(data_directory).load_arrays("vectors", model, texts, compute_arrays)
    assert [arrays[text][0] for text in texts] == [len(text) for text in texts]
    return computed_texts


async def test_only_new_texts_are_computed_and_unused_ones_are_dropped(tmp_path):
    assert await list_computed_texts(tmp_path, ["sofa", "armchair", "sofa"]) == ["sofa", "armchair"]
    assert await list_computed_texts(tmp_path, ["sofa", "bed"]) == ["bed"]
    assert await list_computed_texts(tmp_path, ["sofa", "armchair"]) == ["armchair"]
    [path] = (tmp_path / "embedding-cache").iterdir()
    assert b"sofa" not in path.read_bytes()
    assert path.stat().st_mode & 0o077 == 0


async def test_another_model_does_not_use_the_arrays(tmp_path):
    await list_computed_texts(tmp_path, ["sofa"])
    assert await list_computed_texts(tmp_path, ["sofa"], "other") == ["sofa"]


@pytest.mark.parametrize("kept_bytes", [0, 20, -1])
async def test_truncated_file_is_replaced(tmp_path, kept_bytes):
    await list_computed_texts(tmp_path, ["sofa"])
    [path] = (tmp_path / "embedding-cache").iterdir()
    path.write_bytes(path.read_bytes()[:kept_bytes])
    assert await list_computed_texts(tmp_path, ["sofa"]) == ["sofa"]
    assert await list_computed_texts(tmp_path, ["sofa"]) == []


async def test_missing_data_directory_is_not_created(tmp_path):
    assert await list_computed_texts(tmp_path / "data", ["sofa"]) == ["sofa"]
    assert not (tmp_path / "data").exists()


async def test_copy_serves_another_data_directory(tmp_path):
    await list_computed_texts(tmp_path, ["sofa"])
    EmbeddingCache(tmp_path).copy_files(tmp_path / "sandbox")
    assert await list_computed_texts(tmp_path / "sandbox", ["sofa"]) == []


async def test_clearing_keeps_a_model_cache_in_the_data_directory(tmp_path):
    (tmp_path / "cache").mkdir()
    await list_computed_texts(tmp_path, ["sofa"])
    EmbeddingCache(tmp_path).clear_files()
    assert [path.name for path in tmp_path.iterdir()] == ["cache"]
