"""Two workers that share only a MongoDB replica set, behind nginx with the configuration in deploy/."""

import re
import shutil
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

import httpx
import pytest

from tests.support import mongo
from tests.support.server import ROOT

pytestmark = pytest.mark.skipif(
    bool(mongo.MONGO_SKIP_REASON) or not all(map(shutil.which, ("nginx", "openssl"))),
    reason="needs nginx, openssl and mongod",
)
ORDERS_CSV = (
    "id,name,address,status,delivery_date,product_code,product,quantity,price\n7001,A,B,Pending,2030-01-02,C,D,1,5\n"
)


@contextmanager
def start_nginx(directory, workers):
    """Yield a `RunningServer` for nginx's TLS port, and the URL of its plain HTTP port."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_server(("127.0.0.1", 0)) as plain_probe:
        port, plain_port = probe.getsockname()[1], plain_probe.getsockname()[1]
    openssl_command = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=test -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(f"{openssl_command} -keyout privkey.pem -out fullchain.pem".split(), cwd=directory, check=True)
    site = (ROOT / "deploy/nginx.conf").read_text().replace("listen 443", f"listen 127.0.0.1:{port}")
    site = re.sub(r"listen \[::\].*", "", site).replace("listen 80", f"listen 127.0.0.1:{plain_port}")
    site = site.replace("/etc/letsencrypt/live/desk.example.com", str(directory))
    for default_address, worker in zip(("127.0.0.1:8001", "127.0.0.1:8002"), workers, strict=True):
        site = site.replace(default_address, worker.url.removeprefix("http://"))
    paths = "".join(f"{name}_temp_path .;" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    (directory / "nginx.conf").write_text(
        f"daemon off; master_process off; pid nginx.pid; events {{}} http {{ access_log off; {paths}\n{site} }}"
    )
    process = subprocess.Popen(["nginx", "-p", directory, "-c", "nginx.conf", "-e", "stderr"])
    try:
        while process.poll() is None:
            with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
                break
            time.sleep(0.05)
        tls_context = ssl.create_default_context(cafile=directory / "fullchain.pem")
        yield replace(workers[0], url=f"https://127.0.0.1:{port}", tls=tls_context), f"http://127.0.0.1:{plain_port}"
    finally:
        process.kill()
        process.wait()


def upload_file(worker, path, name, text):
    options = {"headers": {"Authorization": f"Bearer {worker.token}"}, "trust_env": False, "timeout": 120}
    httpx.post(worker.url + path, files={"file": (name, text)}, **options).raise_for_status()


async def test_workers_share_state_and_keep_stored_turns_after_worker_and_primary_failures(fakes, tmp_path):
    from pymongo import MongoClient

    with ExitStack() as stack:
        url, members = stack.enter_context(mongo.run_replica_set(tmp_path / "mongo"))
        settings = f'own_networks = []\nclient_credits_per_hour = 7\n[store]\nurl = "{url}"'
        first, second = (stack.enter_context(fakes.start_server(tmp_path / name, settings)) for name in "ab")
        front, plain = stack.enter_context(start_nginx(tmp_path, [first, second]))
        assert (front.get("/").status_code, front.get("/metrics").status_code) == (200, 404)
        assert replace(front, url=plain).get("/admin?a=1").headers["location"] == "https://127.0.0.1/admin?a=1"

        upload_file(first, "/api/documents", "hours.txt", "The showroom opens at nine on weekdays.")
        upload_file(first, "/api/import/orders", "orders.csv", ORDERS_CSV)
        assert [order["id"] for order in second.get_admin_json("/api/orders")["items"]] == ["7001"]

        async with second.open_session() as caller, second.open_session("voice", {"X-Forwarded-For": "203.0.113.1"}):
            await caller.request_reply("When does the showroom open?")
            assert "nine on weekdays" in str(fakes.openai.requests[-1].body)
            second.process.terminate()
            await second.wait_until_draining()
            for _ in range(3):
                async with front.open_session("voice") as new_caller:
                    assert new_caller.ready["mode"] == "voice"
            second.process.kill()
        resume = {"session": caller.ready["session"], "secret": caller.ready["secret"]}
        async with front.open_session(resume=resume, headers={"X-Forwarded-For": "203.0.113.9"}) as caller:
            await caller.request_reply("After the worker?")
            next(member for member in members if member.run_command("hello")["isWritablePrimary"]).kill()
            with MongoClient(url, serverSelectionTimeoutMS=120_000) as client:
                client.ready.ready.insert_one({})  # returns once there is a new primary
            assert (await caller.request_reply("After the primary?")).get("stored", True)
            await caller.request_reply("The last credit?")
            await caller.send("text", text="One too many, counting the first worker's?")
            await caller.expect_message("error", code="limit")

        turns = front.get_admin_json(f"/api/sessions/{resume['session']}")["turns"]
        assert [turn["text"] for turn in turns[1::2]] == [
            "When does the showroom open?",
            "After the worker?",
            "After the primary?",
            "The last credit?",
        ]
        assert [turn["text"] for turn in turns[2::2]] == 4 * ["Thank you for asking."]
