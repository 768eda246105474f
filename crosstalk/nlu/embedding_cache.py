"""A disk cache of the embeddings that start-up needs, which take several seconds to compute."""

import asyncio
import hashlib
import shutil
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

import safetensors.numpy
from numpy.typing import NDArray
from safetensors import SafetensorError

type Arrays = dict[str, NDArray[Any]]


class EmbeddingCache:
    """Files in `embedding-cache/` of `data_directory`. Nothing is cached if that is None, missing or read-only."""

    def __init__(self, data_directory: Path | None) -> None:
        self._directory = data_directory and data_directory / "embedding-cache"

    async def load_arrays(
        self, name: str, model: str, texts: Sequence[str], compute: Callable[[list[str]], Awaitable[Arrays]]
    ) -> Arrays:
        """Return an array for each of `texts`. `compute` is given those that the file `name` lacks for `model`.

        The file then holds these arrays and no others, under hashes of their texts.
        """
        keys = {text: hashlib.sha256(f"{model}\0{text}".encode()).hexdigest() for text in texts}
        path = self._directory and self._directory / f"{name}.safetensors"
        stored = await asyncio.to_thread(_read_arrays, path) if path else {}
        arrays = {text: stored[key] for text, key in keys.items() if key in stored}
        arrays |= await compute([text for text in keys if text not in arrays])
        if path and stored.keys() != set(keys.values()):
            await asyncio.to_thread(_write_arrays, path, {key: arrays[text] for text, key in keys.items()})
        return arrays

    def copy_files(self, data_directory: Path) -> None:
        """Copy the cache to another `data_directory`."""
        if self._directory:
            with suppress(OSError):
                shutil.copytree(self._directory, data_directory / self._directory.name)

    def clear_files(self) -> None:
        """Delete the cache, so that nothing remains of a deleted document."""
        if self._directory:
            shutil.rmtree(self._directory, ignore_errors=True)


NO_CACHE = EmbeddingCache(None)


def _read_arrays(path: Path) -> Arrays:
    try:
        return safetensors.numpy.load(path.read_bytes())
    except OSError, SafetensorError:
        return {}


def _write_arrays(path: Path, arrays: Arrays) -> None:
    """Replace `path` atomically, because workers share it."""
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, exist_ok=True)
        with NamedTemporaryFile(dir=path.parent, delete_on_close=False) as file:
            file.write(safetensors.numpy.save(arrays))
            file.close()
            Path(file.name).replace(path)
