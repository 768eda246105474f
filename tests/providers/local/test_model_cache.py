import os
import re
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from crosstalk.config.providers import EmbeddedSettings
from crosstalk.errors import ProviderError
from crosstalk.providers.local import model_cache, retrieval
from crosstalk.providers.local.llama.sizing import LARGE_MODEL, SMALL_MODEL

WEIGHTS = bytes(range(256)) * 400
FIRST_START = Path(__file__).with_name("first_start.py")


class HubHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.requests += 1
        self.server.last_path = self.path
        self._send_headers(len(WEIGHTS))

    def do_GET(self):
        body = WEIGHTS[:1000] if self.server.broken else WEIGHTS
        self._send_headers(len(body))
        self.wfile.write(body)

    def _send_headers(self, length):
        self.send_response(200)
        for name, value in {"Content-Length": length, "ETag": '"abc"', "X-Repo-Commit": "1" * 40}.items():
            self.send_header(name, value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CROSSTALK_CACHE", str(tmp_path / "cache"))


@pytest.fixture
def local_hub(tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.broken, server.requests = False, 0
        environment = os.environ | {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(tmp_path / "hub"),
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "HF_HUB_ETAG_TIMEOUT": str(2**31),
            "HF_HUB_OFFLINE": "0",
            "NO_PROXY": "127.0.0.1",
        }
        server.start = lambda *args: subprocess.Popen(
            [sys.executable, FIRST_START, *args],
            env=environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        yield server
        server.shutdown()


def read_cached_model():
    return (
        model_cache.ensure_converted("model", "owner/model", lambda directory: pytest.fail("built again")) / "model"
    ).read_bytes()


def test_concurrent_first_starts_convert_once(local_hub):
    starts = [local_hub.start(), local_hub.start()]
    outputs = [start.communicate()[0] for start in starts]
    assert [start.returncode for start in starts] == [0, 0]
    assert "".join(outputs).count("built") == 1
    assert read_cached_model() == WEIGHTS


def test_truncated_download_is_reported_and_not_cached(local_hub):
    local_hub.broken = True
    errors = local_hub.start().communicate()[1]
    assert errors.splitlines()[-1].startswith("error: could not download weights.bin of owner/model")
    assert "Traceback" not in errors
    local_hub.broken = False
    local_hub.start().communicate()
    assert read_cached_model() == WEIGHTS


def test_killed_conversion_is_repeated_offline(local_hub):
    local_hub.start("killed").communicate()
    request_count = local_hub.requests
    assert "built" in local_hub.start().communicate()[0]
    assert local_hub.requests == request_count > 0
    assert read_cached_model() == WEIGHTS


def test_every_default_model_is_pinned_to_a_commit():
    defaults = EmbeddedSettings()
    retrieval_repos = [
        *(value for name, value in vars(retrieval).items() if re.search("(EMBEDDER|RERANKER|VERIFIER|READER)$", name)),
        *(repo for repo, _ in retrieval._ENGLISH_EMBEDDERS.values()),
    ]
    assert retrieval.DEFAULT_EMBEDDER in retrieval_repos
    for repo in (
        defaults.parakeet,
        defaults.whisper,
        defaults.voice_source,
        SMALL_MODEL,
        LARGE_MODEL,
        *retrieval_repos,
    ):
        assert re.fullmatch("[0-9a-f]{40}", model_cache.get_revision(repo))


def test_a_pinned_model_is_downloaded_by_commit_and_then_found_offline(local_hub):
    assert "built" in local_hub.start("pinned").communicate()[0]
    assert local_hub.last_path == f"/owner/model/resolve/{'1' * 40}/weights.bin"
    request_count = local_hub.requests
    shutil.rmtree(model_cache.get_cache_directory())
    assert "built" in (process := local_hub.start("pinned")).communicate()[0]
    assert (process.returncode, local_hub.requests) == (0, request_count)


def test_a_conversion_of_another_revision_is_not_reused(monkeypatch):
    for revision in (None, "1" * 40, "2" * 40):
        monkeypatch.setitem(model_cache.REVISIONS, "owner/model", revision)
        directory = model_cache.ensure_converted(
            "model", "owner/model", lambda path, text=str(revision): (path / "a").write_text(text)
        )
        assert (directory / "a").read_text() == str(revision)


def test_failed_conversion_reports_cause_and_leaves_no_directory():
    def build(directory):
        (directory / "half").write_bytes(b"x")
        raise OSError(28, "No space left on device")

    with pytest.raises(ProviderError, match="No space left"):
        model_cache.ensure_converted("model", "owner/model", build)
    assert not [path for path in model_cache.get_cache_directory().iterdir() if path.is_dir()]


def test_local_directory_replaces_hub(tmp_path):
    (tmp_path / "config.json").write_text("{}")
    assert model_cache.fetch_file(str(tmp_path), "config.json") == tmp_path / "config.json"
    with pytest.raises(ProviderError, match=r"other\.json is missing"):
        model_cache.fetch_file(str(tmp_path), "other.json")
