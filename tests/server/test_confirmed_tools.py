"""A confirmed tool in a real server that is stopped or killed while the tool runs."""

import asyncio
import json

from crosstalk.config import Settings
from crosstalk.desk.policy import create_agent
from crosstalk.desk.responder.model import ExtractiveModel
from crosstalk.dialog.tools.loading import open_tools
from crosstalk.store.factory import open_store
from tests.support.dialog import CLASSIFIER, FakeRetriever, get_reply_text, run_turn
from tests.support.server import start_server
from tests.support.waiting import wait_until

TOOL_MODULE = """
import time
from pathlib import Path
import crosstalk

@crosstalk.tool(confirm="I will refund order {number}.", when="refund order {number}", deadline_s=300)
def refund_order(number: int) -> str:
    with open("runs.txt", "a") as runs:
        runs.write(f"{number}\\n")
    while not Path(f"finish-{number}").exists():
        time.sleep(0.05)
    return "It is refunded."
"""


async def confirm_refund(caller, directory, number):
    await caller.request_reply(f"refund order {number}")
    await caller.send("text", text="yes")
    runs = directory / "runs.txt"
    await wait_until(lambda: runs.exists() and str(number) in runs.read_text().split())


async def test_sigterm_waits_for_a_result_and_a_kill_leaves_an_unknown_outcome(tmp_path, monkeypatch):
    (tmp_path / "refund_tools.py").write_text(TOOL_MODULE)
    with start_server(tmp_path, '[dialog]\ntools = ["refund_tools"]') as server:
        async with server.open_session() as hosted, server.open_session() as interrupted:
            await confirm_refund(hosted, tmp_path, 7)
            await confirm_refund(interrupted, tmp_path, 8)
            server.process.terminate()
            await server.wait_until_draining()
            (tmp_path / "finish-7").touch()
            assert (await hosted.receive_reply())["text"].endswith("It is refunded.")
            assert server.get("/healthz").status_code == 503
            server.process.kill()
            await asyncio.to_thread(server.process.wait)

    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    settings = Settings(data=server.data, dialog={"tools": ["refund_tools"]})
    async with (
        open_store(settings) as store,
        open_tools(settings) as tools,
        create_agent(
            settings, store, ExtractiveModel(FakeRetriever(), None), FakeRetriever(), CLASSIFIER, tools
        ) as agent,
    ):

        async def get_inbox():
            return (await store.list_notes("message")).items

        await wait_until(get_inbox)
        [note] = await get_inbox()
        assert (note.session, "unknown" in note.text) == (interrupted.ready["session"], True)
        assert (await store.list_turns(hosted.ready["session"]))[-1].tools[0].result == "It is refunded."

        conversation = await agent.resume_conversation(interrupted.ready["session"], interrupted.ready["secret"])
        turns = await conversation.get_transcript()
        assert "the outcome is unknown" in turns[-1].text
        assert "not run" not in json.dumps([use.result for turn in turns for use in turn.tools])
        assert "I won't run it again" in await get_reply_text(conversation, "refund order 8")
        await run_turn(conversation, "yes")
    assert (tmp_path / "runs.txt").read_text().split() == ["7", "8"]
