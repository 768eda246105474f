"""The spans that an OTLP collector receives."""

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

import crosstalk
from crosstalk.dialog.interfaces import UserMessage
from crosstalk.tracing import open_tracing
from tests.support.agents import model, open_agent, store  # noqa: F401
from tests.support.dialog import build_tool_call, read_text, run_turn
from tests.support.hosted import start_hosted_server
from tests.support.webhooks import start_receiver


@pytest.fixture
def collector(monkeypatch):
    with start_receiver() as server:
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", server.url)
        yield server


def list_spans(collector):
    requests = [ExportTraceServiceRequest.FromString(request.body) for request in collector.requests]
    return [
        span
        for item in requests
        for group in item.resource_spans
        for scope in group.scope_spans
        for span in scope.spans
    ]


def get_attributes(span):
    return {item.key: getattr(item.value, item.value.WhichOneof("value")) for item in span.attributes}


@crosstalk.tool(read_only=True)
def get_stock(product: str) -> dict:
    """Return the stock of a product."""
    raise ValueError(f"no such product: {product}")


async def test_spoken_turn_is_one_trace_with_each_stage_and_no_text(tmp_path, collector):
    async with start_hosted_server(tmp_path) as hosted, hosted.open_session() as caller:
        await caller.receive_reply()
        hosted.openai.answer = lambda body: "Certainly."
        caller.queue_speech("do you deliver wardrobes")
        await caller.receive_reply()

    spans = {span.name.split()[0]: span for span in list_spans(collector)}
    root = spans.pop("invoke_agent")
    assert spans.keys() == {"stt", "endpointing", "retrieval", "chat", "tts"}
    assert {(span.trace_id, span.parent_span_id) for span in spans.values()} == {(root.trace_id, root.span_id)}
    for span in spans.values():
        assert root.start_time_unix_nano <= span.start_time_unix_nano <= span.end_time_unix_nano
    starts = [spans[name].start_time_unix_nano for name in ("stt", "retrieval", "chat", "tts")]
    assert starts == sorted(starts)
    assert get_attributes(root)["gen_ai.conversation.id"] == caller.ready["session"]
    chat = get_attributes(spans["chat"])
    assert (chat["gen_ai.provider.name"], chat["gen_ai.usage.input_tokens"]) == ("openai", 10)
    assert spans["chat"].name == f"chat {chat['gen_ai.request.model']}"
    exported = b"".join(request.body for request in collector.requests)
    assert b"wardrobes" not in exported and b"Certainly" not in exported


@pytest.mark.parametrize("include_text", [False, True])
async def test_text_is_exported_only_on_request_and_is_masked(collector, open_agent, model, include_text):  # noqa: F811
    async with open_tracing(include_text=include_text):
        conversation = await (await open_agent(get_stock)).start_conversation()
        await read_text(conversation.create_response(UserMessage("A discarded speculative turn", "chat")))
        model.script = [build_tool_call("get_stock", product="oak desk"), "That failed."]
        await run_turn(conversation, "My card is 4111 1111 1111 1111. Is the oak desk in stock?")

    spans = list_spans(collector)
    assert [span.name for span in spans] == ["invoke_agent desk", "chat", "execute_tool get_stock", "chat"]
    assert get_attributes(spans[2])["error.type"] == "tool_error"
    exported = b"".join(request.body for request in collector.requests)
    assert (b"oak desk" in exported, b"That failed." in exported, b"[card]" in exported) == (include_text,) * 3
    assert b"4111" not in exported and b"discarded" not in exported


@pytest.mark.parametrize(
    "variable", ["OTEL_TRACES_EXPORTER=none", "OTEL_SDK_DISABLED=true", "OTEL_TRACES_EXPORTER=absent"]
)
async def test_standard_variables_turn_traces_off(collector, open_agent, monkeypatch, variable):  # noqa: F811
    monkeypatch.setenv(*variable.split("="))
    async with open_tracing(include_text=False):
        assert (await run_turn(await (await open_agent()).start_conversation(), "Hello")).turn.text == "Very well."
    assert collector.requests == []
