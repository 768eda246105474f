"""Takeover of a chat, through the API and the console's socket."""

import asyncio
import json
from contextlib import ExitStack

import pytest

from crosstalk.store.desk_models import Order
from tests.support.console import open_operator
from tests.support.mongo import MONGO_SKIP_REASON, Mongod, run_replica_set
from tests.support.openai import Fault, ToolCalls
from tests.support.server import Caller
from tests.support.waiting import wait_until


@pytest.fixture(params=["sqlite", "standalone", "replica_set"])
def store_section(request, tmp_path):
    if request.param != "sqlite" and MONGO_SKIP_REASON:
        pytest.skip(MONGO_SKIP_REASON)
    with ExitStack() as stack:
        if request.param == "standalone":
            yield {"url": stack.enter_context(Mongod(tmp_path / "mongod")).get_url()}
        elif request.param == "replica_set":
            yield {"url": stack.enter_context(run_replica_set(tmp_path / "mongod", 1))[0]}
        else:
            yield {}


async def send_held_message(customer: Caller, text):
    await customer.send("text", text=text, id=text[:60])
    await customer.expect_message("received", ack=text[:60])


async def take_over(client, customer):
    (await client.run_command(customer.ready["session"], "takeover")).raise_for_status()
    while "joining" not in (await customer.receive_reply())["text"]:
        pass


async def test_an_operator_on_another_worker_answers_in_place_of_the_agent(start_workers, store_section):
    async with start_workers(2, store=store_section) as (worker, admin), worker.open_session("chat") as customer:
        session_id = customer.ready["session"]
        await customer.receive_reply()
        await customer.request_reply("My lamp flickers")
        async with open_operator(admin.base_url, (await admin.create_operator("Desk 1"))["token"]) as operator:
            assert [item["id"] for item in (await operator.get_json("/api/live"))["items"]] == [session_id]
            await take_over(operator, customer)
            assert (await admin.run_command(session_id, "takeover")).status_code == 409
            assert (await admin.run_command(session_id, "messages", "Hello")).status_code == 409
            message_count = len(customer.messages)
            await send_held_message(customer, "Can I get a new bulb?")
            (await operator.run_command(session_id, "messages", "We will post one on Monday.")).raise_for_status()
            line = await customer.receive_reply()
            assert (line["text"], line["speaker"]) == ("We will post one on Monday.", "operator")
            assert [message["type"] for message in customer.messages[message_count:]] == ["received", "reply"]
            (await operator.run_command(session_id, "release")).raise_for_status()
        assert "back with the assistant" in (await customer.receive_reply())["text"]
        await customer.request_reply("Which day was that?")
        assert "post one on Monday" in json.dumps(worker.openai.requests[-1].body["messages"])
        turns = (await admin.get_json(f"/api/sessions/{session_id}"))["turns"]
        assert [(turn["speaker"], turn["operator"]) for turn in turns if turn["operator"]] == [("operator", "Desk 1")]
        export = await admin.get(f"/api/sessions/{session_id}/export", params={"format": "txt"})
        assert "caller: Can I get a new bulb?\noperator: We will post one on Monday.\n" in export.text


async def test_exactly_one_of_many_concurrent_takeovers_succeeds(start_workers):
    async with start_workers(2) as (worker, admin), worker.open_session("chat") as customer:
        session_id = customer.ready["session"]
        for action, text in (("messages", "Hello"), ("release", None)):
            assert (await admin.run_command(session_id, action, text)).status_code == 409
        assert (await admin.run_command("unknown", "takeover")).status_code == 404
        responses = await asyncio.gather(*(admin.run_command(session_id, "takeover") for _ in range(8)))
        assert sorted(response.status_code for response in responses) == [200] + [409] * 7
        for text in (" ", "a" * 4001):
            assert (await admin.run_command(session_id, "messages", text)).status_code == 422


async def test_a_takeover_stops_the_reply_in_progress_and_release_answers_the_last_message(start_workers):
    async with start_workers() as (worker, admin), worker.open_session("chat", persona="talk") as customer:
        await customer.receive_reply()
        worker.openai.script.append(Fault("stall"))
        await customer.send("text", text="Tell me a story")
        await wait_until(lambda: worker.openai.requests)
        await take_over(admin, customer)
        await send_held_message(customer, "What is the capital of France?")
        worker.openai.answer = lambda body: "Paris."
        await admin.run_command(customer.ready["session"], "release")
        replies = [(await customer.receive_reply())["text"] for _ in range(2)]
        assert replies == ["You're back with the assistant.", "Paris."]
        turns = await worker.store.list_turns(customer.ready["session"])
        assert [turn.text for turn in turns].count("What is the capital of France?") == 1


async def test_a_hold_follows_its_customer_to_another_worker_and_ends_with_its_lease(start_workers):
    async with start_workers(2, takeover={"api_lease_s": 600}) as (worker, admin):
        async with worker.open_session("chat") as customer:
            await take_over(admin, customer)
            await send_held_message(customer, "Hello?")
        credentials = {key: customer.ready[key] for key in ("session", "secret")}
        await worker.wait_until_idle()
        other_worker = type(worker)(worker.deepgram, None, None, url=str(admin.base_url))
        async with other_worker.open_session("chat", resume=credentials) as customer:
            await admin.run_command(credentials["session"], "messages", "Still here.")
            assert (await customer.receive_reply())["text"] == "Still here."
    async with start_workers(takeover={"api_lease_s": 1}) as (worker, admin), worker.open_session("chat") as customer:
        await take_over(admin, customer)
        assert "back with the assistant" in (await customer.receive_reply())["text"]


@pytest.mark.parametrize("failure", ["closed", "frozen", "revoked"])
async def test_the_agent_returns_when_the_console_is_lost(start_workers, failure):
    async with start_workers(2) as (worker, admin), worker.open_session("chat") as customer:
        await customer.receive_reply()
        link = await admin.create_operator("Desk 1")
        async with (
            open_operator(admin.base_url, link["token"]) as operator,
            operator.open_console(session=customer.ready["session"]) as console,
        ):
            (await console.run_command("takeover")).raise_for_status()
            while "joining" not in (await customer.receive_reply())["text"]:
                pass
            if failure == "closed":
                await console.socket.close()
            elif failure == "frozen":
                console.is_frozen = True
            else:
                (await admin.delete(f"/api/operators/{link['id']}")).raise_for_status()
                await console.socket.wait_closed()
                assert (await operator.get("/api/live")).status_code == 401
            assert "back with the assistant" in (await customer.receive_reply())["text"]


async def test_the_console_shows_the_order_and_a_suggestion_and_no_secret(start_workers):
    async with start_workers(2) as (worker, admin), worker.open_session("chat") as customer:
        session_id = customer.ready["session"]
        await worker.store.save_orders([Order(id="48271593", name="Test Buyer", address="", currency="USD", items=[])])
        await customer.request_reply("Good morning")
        async with admin.open_console(session=session_id) as console:
            await console.wait_for_turn("Good morning")
            await console.run_command("takeover")
            while "joining" not in (await customer.receive_reply())["text"]:
                pass
            tool = next(tool for tool in worker.app.state.runtime.tools if "order" in tool.name)
            worker.openai.script += [ToolCalls((tool.name, {"number": "48271593"})), "It is being processed."]
            await send_held_message(customer, "Where is order 48271593?")
            await wait_until(lambda: console.details.get("suggestion") and console.details["order"])
            assert console.details["order"]["name"] == "Test Buyer"
            assert "Good morning" in console.details["summary"][0]
            assert not any("processed" in message.get("text", "") for message in customer.messages)
            for text in ("My card is 4111 1111", "1111 1111"):
                await send_held_message(customer, text)
            await wait_until(lambda: "4111" not in json.dumps([console.turns, console.details, console.entries]))
            await send_held_message(customer, "my password is hunter2x")
            await console.wait_for_turn("[password]")
            assert "hunter2x" not in json.dumps(console.messages)
        assert "1111" not in (await admin.get(f"/api/sessions/{session_id}/export", params={"format": "txt"})).text


async def test_customers_who_need_a_person_are_listed_first(start_workers):
    async with (
        start_workers() as (worker, admin),
        worker.open_session("chat") as content,
        worker.open_session("chat") as failing,
        worker.open_session("chat") as upset,
        worker.open_session("chat") as requesting,
    ):
        for customer in (content, failing, upset, requesting):
            await customer.receive_reply()
        worker.openai.script += ["I don't know. [unknown]"] * 2
        for text in ("Do you sell kayaks?", "Do you rent canoes?"):
            await failing.request_reply(text)
        await upset.request_reply("This is a terrible shop")
        await requesting.request_reply("A person, please")
        items = (await admin.get_json("/api/live"))["items"]
        assert [item["attention"] for item in items] == ["requested", "upset", "failing", None]
        assert items[0]["id"] == requesting.ready["session"]
