"""A local server that follows OpenAI's published contract for chat, responses, transcription and embeddings.

    async with openai_server() as openai:           # openai.url is the base_url
        openai.script += ["Hello there.", Calls(("find_order", {"number": "A1"})), Fault(429)]  # one for each request
        openai.answer = lambda body: "..."          # once the script is used up
        openai.requests[-1].body["messages"]
        openai.rules.append(require_alternating_roles)  # what a compatible server refuses; see openai_rules.py

Requests that only load the model use no step of the script, and are recorded in `warm_ups`.

A fault is an HTTP status, "hang", "stall" (midway), "drop" (midway), "error" (midway) or "nonsense". Or it is
"refuse": the server stops listening for as long as the next step of the script is that too.
"""

import asyncio
import base64
import io
import json
import math
import re
import wave
import zlib
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import numpy as np

from crosstalk.providers.openai.model_loading import LOAD_PROMPT
from tests.support.fake_servers import serve_http
from tests.support.openai_responses import build_events, validate_response_request
from tests.support.openai_rules import OPENAI_RULES
from tests.support.tones import ToneCodec

_STREAM_HEAD = b"HTTP/1.1 200 -\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


@dataclass
class Fault:
    kind: object


class ToolCalls:
    """Tool calls, as (name, arguments)."""

    def __init__(self, *calls):
        self.calls = [(name, text if isinstance(text, str) else json.dumps(text)) for name, text in calls]


class Deltas:
    """A chat stream's exact deltas. A string is content, and an `asyncio.Event` pauses the stream until it is set."""

    def __init__(self, *deltas, finish_reason="stop"):
        self.deltas = [{"content": delta} if isinstance(delta, str) else delta for delta in deltas]
        self.finish_reason = finish_reason


@dataclass
class TokenProbabilities:
    """The first token's alternatives, as {token: probability}."""

    tokens: dict


@dataclass
class RecordedRequest:
    path: str
    headers: dict
    body: object
    port: int
    abandoned: bool = False


@dataclass
class FakeOpenAI:
    url: str = ""
    tones: ToneCodec = field(default_factory=ToneCodec)
    script: list = field(default_factory=list)
    answer: object = lambda body: "Hello there, how can I help?"
    refuses: set = field(default_factory=set)
    """Parameters that the fake model rejects."""
    rules: list = field(default_factory=lambda: list(OPENAI_RULES))
    """Functions of a chat request's body, which return None or the status and message of a refusal."""
    paths: tuple = ("/chat/completions", "/responses", "/embeddings", "/audio/transcriptions")
    token_pause_s: float = 0.0
    has_content_filter: bool = False
    """If True, a chat stream begins with the filter's verdict on the prompt, as on Azure."""
    served_model: str = "served"
    """The name in a chat stream. A gateway or a restarted server may change it, whichever model is requested."""
    warm_up_answer: object = "OK"
    warm_ups: list = field(default_factory=list)
    loading: asyncio.Event | None = None
    """As in Ollama, the model is unloaded until this is set while a request is still waiting for it."""
    template_capabilities: dict | None = None
    """What llama.cpp reports at /props."""
    edit_embeddings: object = lambda rows: rows
    max_embedding_inputs: int = 2048
    requests: list = field(default_factory=list)
    down: asyncio.Event = field(default_factory=asyncio.Event)


@asynccontextmanager
async def run_fake_openai():
    openai = FakeOpenAI()
    async with serve_http(
        lambda reader, writer: _RequestHandler(openai, reader, writer).run(),
        openai.down,
        lambda: openai.script[:1] == [Fault("refuse")],
    ) as url:
        openai.url = f"{url}/v1"
        yield openai


class _RequestHandler:
    """Handles one request in raw HTTP/1.1, so that a fault can end the response at any point."""

    def __init__(self, openai, reader, writer):
        self.openai, self.reader, self.writer = openai, reader, writer

    async def run(self):
        first, *lines = (await self.reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
        headers = {name.lower(): value for name, value in (line.split(": ", 1) for line in lines)}
        body = await self.reader.readexactly(int(headers.get("content-length", 0)))
        path = first.split()[1].removeprefix("/v1")
        if path == "/props" and self.openai.template_capabilities:
            return self.send_response(200, json.dumps({"chat_template_caps": self.openai.template_capabilities}))
        if path not in self.openai.paths:
            return self.send_error(404, "no such route")
        port = self.writer.get_extra_info("peername")[1]
        self.request = RecordedRequest(path, headers, body if path.startswith("/audio") else json.loads(body), port)
        is_warm_up = LOAD_PROMPT.encode() in body
        (self.openai.warm_ups if is_warm_up else self.openai.requests).append(self.request)
        if refusal := self.validate_body(path, self.request.body):
            return self.send_error(*refusal)
        while self.openai.loading and not self.openai.loading.is_set():
            if self.reader.at_eof():
                self.request.abandoned = True
                return self.writer.close()
            await asyncio.sleep(0.005)
        step = self.openai.warm_up_answer if is_warm_up else self.openai.script.pop(0) if self.openai.script else None
        self.fault = step.kind if isinstance(step, Fault) else None
        if isinstance(self.fault, int):
            return self.send_error(self.fault, f"refused {headers.get('authorization')}")
        if self.fault == "nonsense":
            return self.send_response(200, "<html>")
        if self.fault == "refuse":
            self.openai.down.set()
            return self.writer.transport.abort()
        if self.fault == "hang":
            return await self.reader.read()
        if path in ("/chat/completions", "/responses"):
            answer = step if step is not None and not self.fault else self.openai.answer(self.request.body)
            return await (self.send_response_events if path == "/responses" else self.send_chat)(answer)
        if self.fault:
            return self.writer.close()
        return self.send_embeddings() if path == "/embeddings" else self.send_transcription()

    def validate_body(self, path, body):
        if path != "/chat/completions":
            return validate_response_request(body) if path == "/responses" else None
        for name in self.openai.refuses & set(body):
            hint = " Use 'max_completion_tokens' instead." if name == "max_tokens" else ""
            return 400, f"Unsupported parameter: '{name}' is not supported with this model.{hint}", name
        return next(filter(None, (rule(body) for rule in self.openai.rules)), None)

    def send_response(self, status, text):
        head = f"HTTP/1.1 {status} -\r\ncontent-type: application/json\r\nretry-after: 100\r\n"
        self.writer.write(f"{head}content-length: {len(text.encode())}\r\n\r\n{text}".encode())

    def send_error(self, status, message, param=None):
        self.send_response(status, json.dumps({"error": {"message": message, "param": param}}))

    def send_event(self, data):
        text = f"data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()
        self.writer.write(b"%x\r\n%s\r\n" % (len(text), text))

    async def send_response_events(self, answer):
        self.writer.write(_STREAM_HEAD)
        for number, event in enumerate(build_events(getattr(answer, "calls", answer), len(self.openai.requests))):
            if number == 2 and self.fault:
                if self.fault == "error":
                    self.send_event({"type": "response.failed", "response": {"error": {"message": "overloaded"}}})
                elif self.fault == "stall":
                    await self.reader.read()
                return self.writer.close()
            self.send_event(event)
        return self.writer.write(b"0\r\n\r\n")

    async def send_chat(self, answer):
        if not self.request.body.get("stream"):
            return self.writer.close() if self.fault else self.send_completion(answer)
        self.writer.write(_STREAM_HEAD)
        verdict = {"prompt_filter_results": []} if self.openai.has_content_filter else {}
        self.send_event({"choices": [], "model": "", **verdict})  # as Azure begins
        role = {"role": "assistant", "content": None}
        self.send_event({"choices": [{"delta": role}], "model": self.openai.served_model})
        deltas = _build_deltas(answer)
        for number, delta in enumerate(deltas):
            if isinstance(delta, asyncio.Event):
                await delta.wait()
                continue
            if number == 2 and self.fault:
                if self.fault == "error":
                    self.send_event({"error": {"message": "overloaded"}})
                elif self.fault == "stall":
                    await self.reader.read()
                return self.writer.close()
            self.send_event({"choices": [{"index": 0, "delta": delta, "finish_reason": None}]})
            await asyncio.sleep(self.openai.token_pause_s)
            if self.reader.at_eof() or self.writer.is_closing():
                self.request.abandoned = True
                return self.writer.close()
        finish_reason = "tool_calls" if isinstance(answer, ToolCalls) else getattr(answer, "finish_reason", "stop")
        self.send_event({"choices": [{"delta": None, "finish_reason": finish_reason}]})
        self.send_event({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": len(deltas)}})
        self.send_event("[DONE]")
        return self.writer.write(b"0\r\n\r\n")

    def send_completion(self, answer):
        choice = {"message": {"role": "assistant", "content": answer}, "finish_reason": "stop", "logprobs": None}
        if isinstance(answer, TokenProbabilities):
            choice["message"]["content"] = max(answer.tokens, key=answer.tokens.get)
            if self.request.body.get("logprobs"):
                top = [
                    {"token": token, "logprob": math.log(probability)} for token, probability in answer.tokens.items()
                ]
                choice["logprobs"] = {"content": [{"top_logprobs": top}]}
        self.send_response(200, json.dumps({"choices": [choice]}))

    def send_transcription(self):
        body = self.request.body
        if b'.wav"' not in body or b'name="language"' in body:
            return self.send_error(400, "send a named WAV, and languages")
        with wave.open(io.BytesIO(body[body.index(b"RIFF") :])) as file:
            words = self.openai.tones.decode_words(file.readframes(file.getnframes()), file.getframerate())
        return self.send_response(200, json.dumps({"text": " ".join(words)}))

    def send_embeddings(self):
        """Send unnormalized bag-of-words vectors in reverse order, so that only `index` gives the order."""
        texts, data = self.request.body["input"], []
        if not all(texts) or any(len(text.encode()) > 4 * 8192 for text in texts):
            return self.send_error(400, "an input is empty or too long", "input")
        if len(texts) > self.openai.max_embedding_inputs:
            return self.send_error(400, "batch size is invalid")
        for index, text in enumerate(texts):
            buckets = [zlib.crc32(word.encode()) % 256 for word in re.findall(r"\w+", text.lower())]
            vector = np.bincount(buckets or [0], minlength=256).astype("<f4")
            packed = self.request.body.get("encoding_format") == "base64"
            data.insert(
                0, {"index": index, "embedding": base64.b64encode(vector).decode() if packed else vector.tolist()}
            )
        data = self.openai.edit_embeddings(data)
        return self.send_response(200, json.dumps({"data": data, "usage": {"prompt_tokens": len(texts)}}))


def _build_deltas(answer):
    if isinstance(answer, Deltas):
        return answer.deltas
    if not isinstance(answer, ToolCalls):
        return [{"content": token} for token in re.findall(r"\s*\w+|\s*\S", answer)]
    heads, tails = [], []
    for index, (name, arguments) in enumerate(answer.calls):
        function = {"name": name, "arguments": arguments[:3]}
        heads.append({"tool_calls": [{"index": index, "id": f"call_{name}_{index}", "function": function}]})
        tails.append({"tool_calls": [{"index": index, "function": {"arguments": arguments[3:]}}]})
    return heads + tails
