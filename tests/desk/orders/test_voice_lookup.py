"""Order lookups in complete voice calls, on a virtual clock."""

import asyncio
from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from crosstalk.config import Settings
from crosstalk.desk.orders.access import OrderAccess
from crosstalk.desk.orders.lookup_tool import build_order_tools
from crosstalk.desk.responder.model import ExtractiveModel
from crosstalk.dialog.model import Request
from crosstalk.providers.chat_messages import render_messages
from tests.support.dialog import FakeRetriever
from tests.support.records import build_order
from tests.voice.conftest import run_with_virtual_clock  # noqa: F401
from tests.voice.harness import CallHarness


class Desk(CallHarness):
    """A call to the keyless support desk, in which each lookup takes `delay_s`."""

    def __init__(self, delay_s=0):
        super().__init__()
        self.model, self.delay_s = ExtractiveModel(FakeRetriever(), None), delay_s
        self.started_calls, self.committed_calls = [], []

    def select_persona(self, agent):
        return "desk"

    def create_tools(self):
        (tool,) = build_order_tools(OrderAccess(self.store, Settings()))

        async def run_delayed(context, arguments):
            async def record_commit():
                self.committed_calls.append(arguments)

            self.started_calls.append(arguments)
            await asyncio.sleep(self.delay_s)
            context.on_commit.append(record_commit)
            return await tool.run(context, arguments)

        return [replace(tool, run=run_delayed)]

    @asynccontextmanager
    async def start_call(self, data_directory):
        async with super().start_call(data_directory):
            await asyncio.sleep(2)  # the VAD needs this long to estimate the noise floor
            await self.store.save_orders([build_order("4827-1593-60", status="For-Delivery")])
            yield self

    async def list_tool_calls(self):
        return [use for turn in await self.store.list_turns(self.conversation.session.id) for use in turn.tools]


@pytest.mark.parametrize("first_group", ["my order number is four eight two seven", "four eight two seven"])
def test_number_dictated_with_pauses_is_one_turn_and_one_lookup(run_with_virtual_clock, tmp_path, first_group):  # noqa: F811
    @run_with_virtual_clock
    async def run_scenario():
        async with Desk().start_call(tmp_path) as desk:
            for group in (first_group, "one five nine three", "six oh"):
                await desk.speak_text(group)
                assert desk.get_output_peak(0, desk.now) == 0
                await asyncio.sleep(1)
            (reply,) = await desk.wait_for_replies(1)
            assert reply.startswith("Your order is out for delivery.")
            assert len(await desk.store.list_turns(desk.conversation.session.id)) == 2
            assert len(desk.committed_calls) == len(await desk.list_tool_calls()) == 1
            assert len(desk.conversation.session.state["order_numbers_tried"]) == 1


@pytest.mark.parametrize(
    ("delay_s", "barge_in_word"), [(0, "Your"), (0, "out"), (5, "One")], ids=["after", "later", "during"]
)
def test_barge_in_does_not_repeat_lookup_or_drop_its_result(run_with_virtual_clock, tmp_path, delay_s, barge_in_word):  # noqa: F811
    @run_with_virtual_clock
    async def run_scenario():
        async with Desk(delay_s).start_call(tmp_path) as desk:
            await desk.speak_text("where is order 4827159360")
            await desk.wait_for_word(barge_in_word)
            await desk.speak_text("wait hold on")
            await desk.wait_for_replies(2)
            assert desk.final_replies[0]["interrupted"]
            await asyncio.sleep(delay_s)
            assert len(desk.started_calls) == 1
            assert [use.result["status"] for use in await desk.list_tool_calls()] == ["For-Delivery"]
            messages = render_messages(Request("", desk.conversation.history))
            assert [message["role"] for message in messages][1:4] == ["user", "assistant", "tool"]
            assert "For-Delivery" in messages[3]["content"]
            await desk.speak_text("when will it arrive")
            assert "out for delivery" in (await desk.wait_for_replies(3))[-1]
