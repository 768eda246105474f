"""A request for a person waits for an available operator, and otherwise becomes a message."""

from tests.support.waiting import wait_until


def echo_dictated_text(worker):
    """Make the fake LLM, which rewords the handoff's sentences, return its instructions."""
    worker.openai.answer = lambda body: body["messages"][0]["content"]


async def test_with_nobody_available_the_message_is_taken_at_once(start_workers):
    async with start_workers() as (worker, admin), admin.open_console(), worker.open_session("chat") as customer:
        echo_dictated_text(worker)
        await customer.receive_reply()
        assert "What would you like to tell them?" in (await customer.request_reply("A person, please"))["text"]


async def test_an_operator_takes_a_waiting_customer_and_no_message_follows(start_workers):
    async with start_workers(2) as (worker, admin), worker.open_session("chat") as customer:
        echo_dictated_text(worker)
        session_id = customer.ready["session"]
        await customer.receive_reply()
        async with admin.open_console(available=True, session=session_id) as console:
            await wait_until(worker.app.state.live.is_staff_present)
            assert "Please wait" in (await customer.request_reply("A person, please"))["text"]
            assert "still waiting" in (await customer.request_reply("I want to talk to a human"))["text"]
            await wait_until(lambda: console.entries[session_id]["is_waiting"])
            await console.run_command("takeover")
            assert "joining" in (await customer.receive_reply())["text"]
            entry = (await console.run_command("release")).json()
            assert (entry["attention"], entry["is_waiting"]) == (None, False)
        assert not (await worker.store.list_notes("message")).items


async def test_the_wait_becomes_one_message_when_it_expires_or_the_staff_leave(start_workers):
    async with start_workers(takeover={"wait_s": 1}) as (worker, admin), worker.open_session("chat") as customer:
        echo_dictated_text(worker)
        await customer.receive_reply()
        async with admin.open_console(available=True):
            request = "I want to speak to a person, my table arrived with a broken leg"
            assert "Please wait" in (await customer.request_reply(request))["text"]
            assert [note.text for note in (await worker.store.list_notes("message")).items] == [request]
            assert "nobody is free" in (await customer.receive_reply())["text"]
            await customer.request_reply("customer@example.com")
        notes = (await worker.store.list_notes("message")).items
        assert [(note.text, note.contact) for note in notes] == [(request, "customer@example.com")]
    async with start_workers() as (worker, admin), worker.open_session("chat") as customer:
        echo_dictated_text(worker)
        await customer.receive_reply()
        async with admin.open_console(available=True):
            await customer.request_reply("A person, please")
        fallback = (await customer.receive_reply())["text"]
        assert "nobody is free" in fallback and "What would you like to tell them?" in fallback
