"""Takeover of a Teams conversation whose messages reach different workers."""

from crosstalk.server.admin import load_admin_token
from tests.server.teams.test_bot import microsoft, start_bot  # noqa: F401
from tests.support.console import open_operator
from tests.support.waiting import wait_until


async def test_an_operator_holds_a_conversation_that_moves_between_workers(start_bot, microsoft):  # noqa: F811
    def list_sent_texts():
        return [activity["text"] for activity in microsoft.activities if activity["type"] == "message"]

    async with (
        start_bot() as (worker, user),
        start_bot() as (_, moved_user),
        open_operator(worker.url, load_admin_token(worker.app.state.runtime.settings)) as admin,
    ):
        await user.request_reply("A trip to Oslo")
        microsoft.activities.clear()
        (entry,) = (await admin.get_json("/api/live"))["items"]
        (await admin.run_command(entry["id"], "takeover")).raise_for_status()
        await wait_until(list_sent_texts)
        await moved_user.post_activity("Is anyone there?", moved_user.build_auth_headers())
        (await admin.run_command(entry["id"], "messages", "Yes, I am.")).raise_for_status()
        await wait_until(lambda: len(list_sent_texts()) == 2)
        (await admin.run_command(entry["id"], "release")).raise_for_status()
        await wait_until(lambda: len(list_sent_texts()) == 3)
        joining, line, notice = list_sent_texts()
        assert "joining" in joining and line == "Yes, I am." and "back with the assistant" in notice
        turns = await worker.store.list_turns(entry["id"])
        assert [turn.speaker for turn in turns] == ["caller", "agent", "agent", "caller", "operator", "agent"]
