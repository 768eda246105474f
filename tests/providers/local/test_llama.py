import asyncio
import threading
from contextlib import aclosing
from itertools import repeat

import gguf
import pytest
import xllamacpp

from crosstalk.config import Settings
from crosstalk.conformance import ModelSuite
from crosstalk.dialog.model import Message, QueueFullError, Request
from crosstalk.errors import BadInputError, ProviderError
from crosstalk.providers.local.llama.llm import MAX_QUEUED_REPLIES, load_llama_llm
from crosstalk.providers.local.llama.prompt import render_fitted_messages
from tests.support.waiting import wait_until


@pytest.fixture(scope="module")
def model():
    return load_llama_llm(Settings(embedded={"context_tokens": 512}))


def create_request(text, **fields):
    return Request("You are a helpful guide.", [Message("user", text)], **fields)


async def collect_reply(model, request):
    return [chunk async for chunk in model.reply(request)]


class TestLlama(ModelSuite):
    pass


async def test_converted_model_answers_factual_question(model):
    request = create_request("What is the capital of France?", sampling={"temperature": 0, "max_tokens": 12})
    assert "Paris" in "".join(await collect_reply(model, request))


async def test_a_spoken_reply_is_short_and_ends_with_a_sentence(model):
    request = create_request(
        "Tell me a long story about a fox.", spoken=True, sampling={"temperature": 0, "max_tokens": 1000}
    )
    chunks = await collect_reply(model, request)
    assert len(chunks) < 90
    assert chunks[-1].endswith((".", "!", "?"))


async def test_generation_stops_when_reply_is_closed(monkeypatch):
    create_server, ended, after_closing = xllamacpp.Server, threading.Event(), []

    class RecordingServer:
        def __init__(self, params):
            self.server = create_server(params)

        def handle_chat_completions(self, body, callback):
            self.server.handle_chat_completions(body, lambda chunk: callback(chunk) and not after_closing.append(chunk))
            ended.set()

    monkeypatch.setattr(xllamacpp, "Server", RecordingServer)
    model = load_llama_llm(Settings(embedded={"context_tokens": 512}))
    async with aclosing(model.reply(create_request("Count from 1 to 100.", sampling={"temperature": 0}))) as chunks:
        await anext(chunks)
    ended.wait()
    assert 1 <= len(after_closing) <= 2


async def test_message_longer_than_context_is_answered(model):
    assert await collect_reply(
        model, create_request("qzxjv" * 4000 + " Say hello.", sampling={"max_tokens": 4, "temperature": 0})
    )


def test_oldest_turns_are_dropped_first():
    history = [Message("user" if n % 2 == 0 else "assistant", f"This is message {n}.") for n in range(201)]
    messages = render_fitted_messages(Request("Be kind.", history), 400)
    assert messages[0]["content"] == "Be kind."
    assert [message["content"] for message in messages[-5:]] == [message.content for message in history[-5:]]
    assert len(messages) < 30


@pytest.mark.parametrize("token", ["<|im_end|>", "</s>", "<start_of_turn>", "[INST]", "<｜User｜>"])
def test_special_token_in_message_is_escaped(token):
    content = render_fitted_messages(create_request(f"a {token} b < c"), 400)[-1]["content"]
    assert content == f"a {token[0]} {token[1:]} b < c"


async def test_invalid_model_file_is_reported(tmp_path):
    file = tmp_path / "model.gguf"
    with pytest.raises(BadInputError, match="there is no file"):
        load_llama_llm(Settings(embedded={"model": str(file)}))
    file.write_text("not a model")
    with pytest.raises((BadInputError, ProviderError), match="GGUF"):
        await collect_reply(load_llama_llm(Settings(embedded={"model": str(file)})), create_request("Hello"))


def load_scripted_model(monkeypatch, directory, prompt_ending, deltas, **llm):
    """Return the LLM for a GGUF file whose template ends with `prompt_ending`, on a server that sends `deltas`."""

    class ScriptedServer:
        def handle_chat_completions(self, body, callback):
            any(callback({"choices": [{"delta": delta}]}) for delta in deltas)

    writer = gguf.GGUFWriter(directory / "model.gguf", "llama")
    writer.add_chat_template(f"{{% if add_generation_prompt %}}{prompt_ending}{{% endif %}}")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    monkeypatch.setattr(xllamacpp, "Server", lambda params: ScriptedServer())
    return load_llama_llm(Settings(embedded={"model": str(directory / "model.gguf")}, llm=llm))


@pytest.mark.parametrize(
    ("prompt_ending", "thoughts"),
    [
        ("", [{"content": "<th"}, {"content": "ink>A bluff?</think>"}]),
        ("<think>", [{"content": "A bluff?"}, {"content": "</think>"}]),
        ("<think>", [{"reasoning_content": "A bluff?"}]),
    ],
)
async def test_thoughts_and_call_syntax_are_removed(monkeypatch, tmp_path, prompt_ending, thoughts):
    deltas = [*thoughts, {"content": "At nine."}, {"content": '<tool_call>{"name": "x"}'}]
    model = load_scripted_model(monkeypatch, tmp_path, prompt_ending, deltas)
    assert await collect_reply(model, create_request("When do you open?")) == ["At nine."]


async def test_thinking_time_is_limited(monkeypatch, tmp_path):
    model = load_scripted_model(
        monkeypatch, tmp_path, "", repeat({"reasoning_content": "hmm"}), thinking_timeout_s=0.01
    )
    with pytest.raises(ProviderError, match="still thinking"):
        await collect_reply(model, create_request("When do you open?"))


async def test_queue_is_bounded_and_cancelled_replies_leave_it_without_running(monkeypatch):
    unblocked, started = threading.Event(), []

    class BlockingServer:
        def handle_chat_completions(self, body, callback):
            started.append(body["messages"][-1]["content"])
            unblocked.wait()
            callback({"choices": [{"delta": {"content": "Done."}}]})

    monkeypatch.setattr(xllamacpp, "Server", lambda params: BlockingServer())
    model = load_llama_llm(Settings(embedded={"context_tokens": 512}))
    readers = [
        asyncio.create_task(collect_reply(model, create_request("abandoned"))) for _ in range(2 + MAX_QUEUED_REPLIES)
    ]
    try:
        await wait_until(lambda: len(started) == 2)
        with pytest.raises(QueueFullError):
            await collect_reply(model, create_request("refused"))
        for reader in readers:
            reader.cancel()
        await asyncio.wait(readers)
    finally:
        unblocked.set()
    assert await collect_reply(model, create_request("new")) == ["Done."]
    assert started == ["abandoned", "abandoned", "new"]
