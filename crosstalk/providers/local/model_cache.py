"""The model file cache: files are downloaded once, converted once, and then found offline."""

import logging
import os
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import platformdirs
from filelock import FileLock

from crosstalk.errors import CrosstalkError, ProviderError

log = logging.getLogger(__name__)

_CACHE_FORMAT = "v1"  # part of the path, so that releases which convert differently never read each other's files
_MAX_TIMEOUT_S = 86_400  # httpcore2 2.19 overflows on a timeout of over 24 days, which mirrors set to mean none

# Stored vectors are keyed by `LocalEmbedder.name`: if the embedder's weights change here, change that name too.
REVISIONS = {
    "HuggingFaceTB/SmolLM2-1.7B-Instruct": "31b70e2e869a7173562077fd711b654946d38674",
    "HuggingFaceTB/SmolLM2-360M-Instruct": "a10cc1512eabd3dde888204e902eca88bddb4951",
    "cross-encoder/mmarco-mMiniLMv2-L12-H384-v1": "1427fd652930e4ba29e8149678df786c240d8825",
    "cross-encoder/ms-marco-MiniLM-L6-v2": "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    "deepset/tinyroberta-squad2": "12b287c9df677e28b07f0a023850dba68c997dbf",
    "dslim/bert-base-NER-uncased": "301540b48433e31000058882c971ddd7bc726547",
    "google/flan-t5-base": "7bcac572ce56db69c1ea7c8af255c5d7c9672fc2",
    "intfloat/e5-small-v2": "ffb93f3bd4047442299a41ebb6fa998a38507c52",
    "nvidia/parakeet-ctc-0.6b": "ad09ba1cc62743fbc9814de5d2016fca9096485a",
    "openai/whisper-base": "e37978b90ca9030d5170a5c07aadb050351a65bb",
    "rhasspy/piper-voices": "787e2bde51f316fdd6727dbe37b765f37c766413",
    "sentence-transformers/all-MiniLM-L6-v2": "1110a243fdf4706b3f48f1d95db1a4f5529b4d41",
    "sentence-transformers/all-mpnet-base-v2": "e8c3b32edf5434bc2275fc9bab85f82640a19130",
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": "e8f8c211226b894fcb81acc59f3b34ba3efd5f42",
}
"""The pinned commit of each default model. Any other repository is fetched from its main branch."""


def get_cache_directory() -> Path:
    """Return the directory that holds converted models."""
    root = os.environ.get("CROSSTALK_CACHE") or platformdirs.user_cache_path("crosstalk", appauthor=False)
    return Path(root) / _CACHE_FORMAT


def get_revision(repo: str) -> str | None:
    """Return the pinned commit hash of `repo`, or None if it is a local directory or is not pinned."""
    return None if Path(repo).is_dir() else REVISIONS.get(repo)


def fetch_file(repo: str, filename: str) -> Path:
    """Return the local path of `filename` in `repo`, a Hugging Face repository or a directory with the same layout.

    Blocks, and raises `ProviderError`.
    """
    if Path(repo).is_dir():
        if not (path := Path(repo, filename)).is_file():
            raise ProviderError(f"{path} is missing")
        return path
    import huggingface_hub
    from huggingface_hub import constants

    logging.getLogger("huggingface_hub").propagate = False  # it prints its own warnings
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _MAX_TIMEOUT_S)
    revision = get_revision(repo)
    try:
        if isinstance(cached := huggingface_hub.try_to_load_from_cache(repo, filename, revision=revision), str):
            return Path(cached)
        # The hub's client locks, checks the size and renames into place: a broken download is never found later.
        return Path(huggingface_hub.hf_hub_download(repo, filename, revision=revision))
    except Exception as error:  # its failures share no class: HTTP, disk, a malformed name
        raise ProviderError(
            f"could not download {filename} of {repo} ({_describe_cause(error)}); "
            "check the name, the network and the disk"
        ) from None


def ensure_converted(name: str, repo: str, build: Callable[[Path], object]) -> Path:
    """Return the cache directory `name`, calling `build` to fill it if it does not exist. Blocks.

    One process builds it while the others wait, and it appears atomically. Its name ends with the pinned revision of
    `repo`, the source of the files, so a conversion of another revision is never loaded.
    """
    if revision := get_revision(repo):
        name = f"{name}@{revision[:12]}"
    directory = get_cache_directory() / name.replace("/", "--").replace("\\", "--").replace(":", "")
    if directory.is_dir():
        return directory
    partial_directory = directory.with_name(f"{directory.name}.partial")
    try:
        directory.parent.mkdir(parents=True, exist_ok=True)
        log.info("Preparing %s; this happens once", name)
        with FileLock(directory.with_name(f"{directory.name}.lock")):
            if not directory.is_dir():
                _build_directory(partial_directory, build)
                partial_directory.rename(directory)
    except CrosstalkError:
        raise
    except Exception as error:  # a converter can raise any exception on an unsupported model
        raise ProviderError(f"could not prepare {name} in {directory.parent} ({_describe_cause(error)})") from None
    return directory


def _build_directory(directory: Path, build: Callable[[Path], object]) -> None:
    shutil.rmtree(directory, ignore_errors=True)  # left by a start that was killed
    directory.mkdir()
    try:
        build(directory)
    except BaseException:
        shutil.rmtree(directory, ignore_errors=True)
        raise


def _describe_cause(error: BaseException) -> str:
    while error.__cause__:  # the hub's client wraps "no route to host" in a paragraph about its cache
        error = error.__cause__
    return f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0][:120]}"


def list_tokens(tokenizer: dict[str, Any], size: int) -> list[str]:
    """Return the tokens of a parsed `tokenizer.json` by id, with a placeholder for each unused id below `size`."""
    tokens = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    tokens |= {added["id"]: added["content"] for added in tokenizer["added_tokens"]}
    return [tokens.get(number, f"<|{number}|>") for number in range(size)]
