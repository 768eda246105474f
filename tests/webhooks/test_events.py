"""Which events a session causes, and what they contain."""

from datetime import timedelta

import crosstalk
from crosstalk.config.webhooks import WebhookSettings
from crosstalk.dialog import analysis_scheduler
from crosstalk.dialog.hooks import Hooks
from crosstalk.runtime import open_runtime
from crosstalk.scenarios.executor import open_executor
from crosstalk.store.factory import open_store
from crosstalk.webhooks import outbox
from tests.support.dialog import build_tool_call, run_turn
from tests.support.waiting import wait_until


@crosstalk.tool(read_only=True)
def get_stock(product: str) -> dict:
    """Return the stock of a product."""
    return {"count": 3}


async def wait_for_empty_queue(store):
    async def is_empty():
        return not (await store.list_deliveries(["queued", "retrying"])).total

    await wait_until(is_empty)


async def test_webhook_and_hook_get_the_same_masked_report(open_worker, receiver, model):
    reports = []
    agent = await open_worker(receiver.url, tools=[get_stock], hooks=Hooks(on_end=reports.append))
    conversation = await agent.start_conversation()
    model.script = [build_tool_call("get_stock", product="oak desk"), "We have three."]
    await run_turn(conversation, "Is the oak desk in stock?")
    await run_turn(conversation, "My card is 4111 1111 1111 1111")
    await conversation.rate_session(4)
    await conversation.end_session()

    [data], [report] = await receiver.wait_for_events("session.ended"), await wait_until(lambda: reports)
    texts = [turn["text"] for turn in data["transcript"]]
    assert texts[:3] == ["Is the oak desk in stock?", "We have three.", "My card is [card]"]
    assert texts == [turn.text for turn in report.transcript]
    assert [(use["name"], use["result"]) for use in data["tool_results"]] == [("get_stock", {"count": 3})]
    assert (data["id"], data["rating"], data["fields"]) == (conversation.session.id, 4, {"product": "oak desk"})
    assert data["analysis"]["summary"]
    shared_fields = {"id", "ended", "rating", "analysis", "tool_results", "fields"}
    assert report.model_dump(mode="json", include=shared_fields) == {name: data[name] for name in shared_fields}
    assert not {"state", "resume_hash"} & data.keys()


async def test_late_rating_is_its_own_event_and_the_end_is_not_repeated(open_worker, receiver, store):
    reports = []
    conversation = await (await open_worker(receiver.url, hooks=Hooks(on_end=reports.append))).start_conversation()
    await run_turn(conversation, "Hello")
    await conversation.end_session()
    await receiver.wait_for_events("session.ended")
    await wait_until(lambda: reports)
    await conversation.rate_session(2)

    assert [data["rating"] for data in await receiver.wait_for_events("session.rated")] == [2]
    await wait_until(lambda: conversation.session.analysis)
    await wait_for_empty_queue(store)
    assert len(receiver.list_events("session.ended")) == len(reports) == 1


async def test_rating_that_follows_the_close_is_in_the_end_event(open_worker, receiver, monkeypatch):
    monkeypatch.setattr(outbox, "RATING_WAIT", timedelta(hours=1))
    conversation = await (await open_worker(receiver.url)).start_conversation()
    await run_turn(conversation, "Hello")
    await conversation.end_session()
    await wait_until(lambda: conversation.session.analysis)
    await conversation.rate_session(5)
    assert [data["rating"] for data in await receiver.wait_for_events("session.ended")] == [5]


async def test_message_waits_for_its_contact_and_a_correction_follows(open_worker, receiver, store, monkeypatch):
    monkeypatch.setattr(outbox, "CONTACT_WAIT", timedelta(hours=1))
    conversation = await (await open_worker(receiver.url)).start_conversation()
    await run_turn(conversation, "I want to talk to a person")
    [request] = await receiver.wait_for_events("person.requested")
    assert request["transcript"][0]["text"] == "I want to talk to a person"

    await run_turn(conversation, "The table arrived with a broken leg.")
    await run_turn(conversation, "ann@example.com")
    await receiver.wait_for_events("message.left")
    await run_turn(conversation, "Sorry, it is anna@example.com")
    first, second = (data["message"] for data in await receiver.wait_for_events("message.left", 2))
    assert (first["text"], first["contact"]) == ("The table arrived with a broken leg.", "ann@example.com")
    assert (second["id"], second["contact"]) == (first["id"], "anna@example.com")

    await conversation.end_session()
    assert (await receiver.wait_for_events("session.ended"))[0]["fields"] == {"contact": "anna@example.com"}
    assert (await store.list_deliveries(["delivered", "queued"])).total == 5  # the first version is never sent
    assert len(receiver.list_events("person.requested")) == 1


async def test_disconnection_ends_the_session_and_sends_a_message_without_a_contact(open_worker, receiver, monkeypatch):
    monkeypatch.setattr(outbox, "CONTACT_WAIT", timedelta(hours=1))
    monkeypatch.setattr(analysis_scheduler, "RESUME_GRACE_PERIOD_S", 0)
    conversation = await (await open_worker(receiver.url)).start_conversation()
    await run_turn(conversation, "I want to talk to a person")
    await run_turn(conversation, "The table arrived with a broken leg.")
    await conversation.detach_client()
    await receiver.wait_for_events("session.ended")
    assert (await receiver.wait_for_events("message.left"))[0]["message"]["contact"] == ""


async def test_session_of_a_stopped_worker_is_ended_once_by_the_others(open_worker, receiver, store, monkeypatch):
    stopping_agent, reports = await open_worker(receiver.url), []
    detached, connected = [await stopping_agent.start_conversation() for _ in range(2)]
    for conversation in (connected, detached):
        await run_turn(conversation, "Hello")
    await detached.detach_client()
    await stopping_agent.__aexit__()

    monkeypatch.setattr(analysis_scheduler, "RESUME_GRACE_PERIOD_S", 0)
    monkeypatch.setattr(analysis_scheduler, "SWEEP_INTERVAL_S", 0.02)
    for _ in range(2):
        await open_worker(receiver.url, hooks=Hooks(on_end=reports.append))
    await wait_until(lambda: reports)
    await wait_for_empty_queue(store)
    assert [data["id"] for data in receiver.list_events("session.ended")] == [detached.session.id]

    monkeypatch.setattr(analysis_scheduler, "ABANDONED_AFTER", timedelta())
    await wait_until(lambda: len(reports) == 2)
    await wait_for_empty_queue(store)
    assert len(receiver.list_events("session.ended")) == 2


async def test_scenarios_and_trial_questions_queue_nothing(sqlite_settings):
    settings = sqlite_settings.model_copy(update={"webhooks": [WebhookSettings(url="http://127.0.0.1/unused")]})
    async with open_runtime(settings, speech=False) as runtime:
        await runtime.answer_question("I want to talk to a person")
    async with open_executor(settings) as executor:
        await run_turn(await executor._runtime.agent.start_conversation(), "I want to talk to a person")
        assert not (await executor._runtime.store.list_deliveries(["queued"])).total
    async with open_store(settings) as store:
        assert not (await store.list_deliveries(["queued"])).total
