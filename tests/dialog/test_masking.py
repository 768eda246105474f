"""Secrets are masked before the store, a backup, a hook, the log or a model receives them."""

import json
import logging
import re
from zipfile import ZipFile

import pytest

from crosstalk.config import Settings
from crosstalk.desk.orders.access import OrderAccess
from crosstalk.desk.orders.lookup_tool import build_order_tools
from crosstalk.desk.policy import create_agent
from crosstalk.desk.responder.model import ExtractiveModel
from crosstalk.dialog.hooks import Hooks
from crosstalk.dialog.interfaces import UserMessage
from crosstalk.i18n import get_message
from crosstalk.runtime import open_runtime
from crosstalk.store.backup import write_backup
from crosstalk.store.queries import SessionFilter
from crosstalk.turns.transcript import Word, join_words
from tests.support.dialog import CLASSIFIER, DELIVERY, FakeRetriever, ScriptedModel, get_reply_text, read_text
from tests.support.openai import run_fake_openai

WARNING = get_message("dialog.no_secrets", "en")
MESSAGE = "My card is 4012 8888 8888 1881, CVV 737, and my password is hunter2."
SECRET = re.compile(rb"4012\W?8888|8888\W?1881|CVV 737|hunter2", re.IGNORECASE)


@pytest.fixture
async def order_conversation(open_agent, store, tmp_path):
    agent = await open_agent(*build_order_tools(OrderAccess(store, Settings(data=tmp_path))), keyless=True)
    return await agent.start_conversation(inquiry="order")


async def test_no_secret_reaches_a_file_a_hook_the_log_or_a_hosted_model(tmp_path, monkeypatch, caplog):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    caplog.set_level(logging.DEBUG, "crosstalk")
    hook_calls = []
    async with run_fake_openai() as openai:
        openai.answer = lambda body: "I don't know. [unknown]"
        settings = Settings(
            data=tmp_path / "data",
            llm={"provider": "openai", "base_url": openai.url, "model": "test"},
            knowledge={"embeddings": "openai", "embeddings_url": openai.url},
        )
        hooks = Hooks(on_turn=lambda *arguments: hook_calls.append(arguments))
        async with open_runtime(settings, speech=False, hooks=hooks) as runtime:
            await runtime.knowledge.add_document("policies.md", b"# Delivery\nDelivery costs 5 dollars.")
            conversation = await runtime.agent.start_conversation()
            reply = await get_reply_text(conversation, f"{MESSAGE} Do you sell kayaks? Call 415-555-0134.")
            await conversation.end_session()
            await runtime.answer_question(f"{MESSAGE} Do you sell canoes?")
            [note] = (await runtime.store.list_notes("unanswered")).items
            await write_backup(runtime.store, tmp_path / "backup.zip")

    assert reply.startswith(f"{WARNING} I don't know.")
    assert note.text == (
        "My card is [card], CVV [cvv], and my password is [password]. Do you sell kayaks? Call 415-555-0134."
    )
    assert {request.path for request in openai.requests} == {"/chat/completions", "/embeddings"}
    with ZipFile(tmp_path / "backup.zip") as archive:
        backup = b"".join(map(archive.read, archive.namelist()))
    files = b"".join(path.read_bytes() for path in settings.data.rglob("*") if path.is_file())
    requests = json.dumps([request.body for request in openai.requests]).encode()
    for content in (files, backup, requests, repr(hook_calls).encode()):
        assert b"415-555-0134" in content
        assert not SECRET.search(content)
    assert not SECRET.search(caplog.text.encode())


async def test_agent_warns_and_answers_the_rest_of_the_message(order_conversation):
    assert await get_reply_text(order_conversation, f"{MESSAGE} How much is delivery?") == f"{WARNING} {DELIVERY.text}"


async def test_warning_is_in_the_language_of_the_message(order_conversation):
    assert await get_reply_text(order_conversation, "カード番号は4012-8888-8888-1881です。") == get_message(
        "dialog.no_secrets", "ja"
    )


async def test_card_is_not_an_order_number_and_the_question_stays_open(order_conversation, store):
    await order_conversation.create_fixed_response("greeting", "chat").finish_turn()
    assert await get_reply_text(order_conversation, "4012888888881881") == WARNING
    assert "1001" in await get_reply_text(order_conversation, "1001")
    assert (await store.list_notes()).items == []


async def test_message_for_staff_keeps_everything_but_the_secret(order_conversation, store):
    await get_reply_text(order_conversation, "I want to leave a message")
    await get_reply_text(order_conversation, "Charge my card 4012888888881881 again and call 415 555 0134")
    [note] = (await store.list_notes("message")).items
    assert note.text == "Charge my card [card] again and call 415 555 0134"


async def test_spoken_words_are_masked_and_keep_their_times(order_conversation, store):
    spoken = "my pin is nine two seven four thanks".split()
    words = [Word("caller", text, index, index + 1) for index, text in enumerate(spoken)]
    reply = order_conversation.create_response(UserMessage(join_words(words), "voice", words))
    await read_text(reply)
    await reply.finish_turn()
    turn, _ = await store.list_turns(order_conversation.session.id)
    assert turn.text == "my pin is [pin] thanks"
    assert [(word.text, word.start) for word in turn.words[2:]] == [
        ("is", 2),
        *[("[pin]", start) for start in range(3, 7)],
        ("thanks", 7),
    ]


async def test_announced_card_is_masked_group_by_group(order_conversation, store):
    await order_conversation.create_fixed_response("greeting", "chat").finish_turn()
    for text in ("my card number is 4012", "8888", "8888", "1881"):
        assert await get_reply_text(order_conversation, text) == WARNING
    assert not any(re.search(r"\d", turn.text) for turn in await store.list_turns(order_conversation.session.id))


async def test_last_group_masks_the_groups_that_were_already_stored(tmp_path, store):
    settings, model = Settings(data=tmp_path / "data"), ExtractiveModel(FakeRetriever(), ScriptedModel())
    async with create_agent(
        settings, store, model, FakeRetriever(), CLASSIFIER, build_order_tools(OrderAccess(store, settings))
    ) as agent:
        conversation = await agent.start_conversation()
        assert "40128888" in await get_reply_text(conversation, "4012 8888")
        assert await get_reply_text(conversation, "8888 1881") == WARNING

    session_id = conversation.session.id
    turns = await store.list_turns(session_id)
    assert [turn.text for turn in turns if turn.role == "user"] == ["[card-part]", "[card]"]
    assert (await store.list_sessions(SessionFilter(search="40128888"))).items == []
    assert (await store.list_sessions(SessionFilter(search="4012"))).items == []
    stored = (turns, (await store.get_session(session_id)).state, conversation.history)
    assert not SECRET.search(repr(stored).encode())
