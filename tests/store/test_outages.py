"""The server's behaviour while its store fails. `benchmarks/faults.py` times the same scenarios."""

import asyncio
import re

import pytest

from crosstalk.desk.sample_data import install_sample
from crosstalk.errors import StoreError
from tests.support.hosted import start_hosted_server
from tests.support.store_faults import ANSWER, CAUSES, run_fault_cases


@pytest.fixture(scope="module")
def results(tmp_path_factory, mongod):
    """The result of each fault, or the exception that its scenario raised.

    The scenarios mostly wait for timeouts, so they run concurrently, in two groups that each fit on one core.
    """
    directory, cases, results = tmp_path_factory.mktemp("outages"), list(CAUSES), {}
    for group in (cases[::2], cases[1::2]):
        results |= asyncio.run(run_fault_cases(group, directory, mongod, return_exceptions=True))
    return results


@pytest.fixture(params=CAUSES, ids=" ".join)
def case(request):
    return request.param


@pytest.fixture
def result(results, case):
    if isinstance(results[case], Exception):
        raise results[case]
    return results[case]


def test_the_cause_is_logged_once(result, case):
    (message,) = result.log_messages
    assert re.search(CAUSES[case], message)


@pytest.mark.parametrize("customer", ["chat", "call"])
def test_the_reply_is_delivered_and_marked_as_not_stored(result, customer):
    *_, reply = (message for message in result.messages[customer] if message.get("final"))
    assert (reply["text"], reply["stored"]) == (ANSWER, False)


@pytest.mark.parametrize("customer", ["chat", "call"])
def test_turns_are_stored_after_recovery(result, customer):
    assert result.stored_texts[customer][-2:] == ["When do you open?", ANSWER]


def test_a_call_receives_one_unsaved_error(result):
    assert [message["code"] for message in result.messages["call"] if message["type"] == "error"] == ["unsaved"]


def test_an_order_is_not_disclosed_when_the_attempt_cannot_be_counted(result):
    assert "on its way" not in result.stored_texts["order"][-1]


def test_a_telephone_caller_hears_the_reply_and_an_apology(result):
    assert f"{ANSWER} Sorry, I can't save" in " ".join(result.telephone_words)


def test_a_new_session_receives_an_error(result):
    assert result.messages["newcomer"][-1]["code"] in ("failed", "unsaved")


@pytest.mark.parametrize("fault", ["error", "hang"])
async def test_cached_documents_answer_while_the_store_fails(tmp_path, monkeypatch, fault):
    async def fail_revision_read():
        if fault == "hang":
            await asyncio.Event().wait()
        raise StoreError("it is down")

    async with start_hosted_server(tmp_path) as server, server.open_session("chat") as caller:
        await install_sample(server.store, server.app.state.runtime.knowledge)
        await caller.receive_reply()
        await caller.request_reply("Is there a warranty?")
        monkeypatch.setattr(server.store, "get_documents_revision", fail_revision_read)
        await caller.request_reply("How long is the warranty?")
    assert "How long" in (question := server.openai.requests[-1].body["messages"][-1]["content"])
    assert "<passages>" in question
