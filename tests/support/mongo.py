"""Real MongoDB servers on loopback, for tests and benchmarks. `mongod` must be on PATH."""

import shutil
import socket
import subprocess
from contextlib import ExitStack, contextmanager, nullcontext
from importlib.util import find_spec
from pathlib import Path

MONGO_SKIP_REASON = None if shutil.which("mongod") and find_spec("pymongo") else "needs mongod on PATH, and pymongo"
"""The reason that MongoDB cannot be tested on this machine, or None."""


class Mongod:
    """A `mongod` process, as a context manager. It can be killed and restarted with the same data and port."""

    def __init__(self, directory: Path, *options: str):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            self.port = probe.getsockname()[1]
        self.host = f"127.0.0.1:{self.port}"
        directory.mkdir(parents=True, exist_ok=True)
        self._command = [
            *("mongod", "--dbpath", directory, "--port", str(self.port), "--bind_ip", "127.0.0.1", "--nounixsocket"),
            *("--setParameter", "diagnosticDataCollectionEnabled=false", "--setParameter", "enableTestCommands=1"),
            *("--wiredTigerCacheSizeGB", "1", "--logpath", directory / "log", "--logappend", *options),
        ]

    def get_url(self, database="crosstalk"):
        return f"mongodb://{self.host}/{database}"

    def run_command(self, *args, **options):
        from pymongo import MongoClient

        with MongoClient(self.host, directConnection=True, serverSelectionTimeoutMS=120_000) as client:
            return client.admin.command(*args, **options)

    def start(self):
        self.process = subprocess.Popen(self._command, stdout=subprocess.DEVNULL)
        try:
            self.run_command("hello")
        except BaseException:
            self.kill()
            raise

    def kill(self):
        self.process.kill()
        self.process.wait()

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()


def create_optional_mongod(directory: Path):
    """Return a `Mongod`, or a context manager that yields None if MongoDB is unavailable."""
    return nullcontext() if MONGO_SKIP_REASON else Mongod(directory)


@contextmanager
def run_replica_set(directory: Path, member_count=3):
    """Yield the URL and the members of a replica set, once it has a primary."""
    from pymongo import MongoClient

    with ExitStack() as stack:
        members = [stack.enter_context(Mongod(directory / str(i), "--replSet", "rs")) for i in range(member_count)]
        hosts = [{"_id": i, "host": member.host} for i, member in enumerate(members)]
        settings = {"electionTimeoutMillis": 2000, "heartbeatIntervalMillis": 200}
        members[0].run_command("replSetInitiate", {"_id": "rs", "members": hosts, "settings": settings})
        url = f"mongodb://{','.join(member.host for member in members)}/crosstalk?replicaSet=rs"
        with MongoClient(url, w=member_count, serverSelectionTimeoutMS=120_000) as client:
            client.ready.ready.insert_one({})
        yield url, members
