"""The local LLM for open-domain conversation: a GGUF model run by llama.cpp in this process."""

import asyncio
import logging
import re
import threading
import time
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

from crosstalk.config import Settings
from crosstalk.config.providers import LLMSettings
from crosstalk.dialog.model import QueueFullError, Request
from crosstalk.errors import CrosstalkError, ProviderError
from crosstalk.providers.local.llama import sizing
from crosstalk.providers.local.llama.convert import ensure_gguf_file
from crosstalk.providers.local.llama.prompt import render_fitted_messages
from crosstalk.providers.local.llama.server import SLOT_COUNT, THREAD_COUNT, has_forced_thoughts, start_server
from crosstalk.providers.reply_parser import ReplyParser

log = logging.getLogger(__name__)

MAX_QUEUED_REPLIES = 22  # about a minute of work on two cores
_DEFAULT_SAMPLING = {"temperature": 0.5, "top_p": 0.9, "presence_penalty": 0.0, "frequency_penalty": 0.0}
_MAX_TEXT_TOKENS = 400
_MAX_SPOKEN_TOKENS = 90
_TARGET_SPOKEN_TOKENS = 24  # a small model ignores "be brief", so speech ends with the sentence that passes this
_SENTENCE_END = re.compile(r"([^\W\d]{3}[.!?]|[。！？])$")  # not "Dr.", nor the "3." of "3.50"


class LlamaLLM:
    """Implements `Model`. The default persona never uses it, so the first reply loads the weights.

    If a reply shows that the machine is fast enough, `larger_model` is prepared in the background and replaces `file`.
    """

    generative = True

    def __init__(self, file: Path, context_tokens: int, settings: LLMSettings, larger_model: str | None = None) -> None:
        self.english_only = "smollm" in str(file).lower()
        self._file = file
        self._has_forced_thoughts = self._has_thought = has_forced_thoughts(file)
        self._context_tokens = context_tokens
        self._settings = settings
        self._server: Any = None
        self._larger_model = larger_model
        self._larger_server: Any = None
        self._load_lock = threading.Lock()
        self._open_reply_count = 0
        # Not the inference scheduler: these threads only wait for llama.cpp, which batches on its own threads.
        self._threads = ThreadPoolExecutor(SLOT_COUNT, thread_name_prefix="llama")

    async def reply(self, request: Request) -> AsyncGenerator[str]:
        """Closing the stream drops a queued request, and stops a running one at its next token or prompt batch."""
        if self._open_reply_count >= SLOT_COUNT + MAX_QUEUED_REPLIES:
            raise QueueFullError(f"the embedded model's queue is at its limit of {MAX_QUEUED_REPLIES} replies")
        loop = asyncio.get_running_loop()
        deltas: asyncio.Queue[str | None] = asyncio.Queue()
        closed = threading.Event()

        def emit_delta(delta: str) -> bool:
            if delta and not closed.is_set():
                loop.call_soon_threadsafe(deltas.put_nowait, delta)
            return closed.is_set()

        generation = loop.run_in_executor(self._threads, self._generate_reply, request, emit_delta)
        generation.add_done_callback(lambda _: deltas.put_nowait(None))
        text, tokens = "", 0
        self._open_reply_count += 1
        try:
            while delta := await deltas.get():
                yield delta
                text, tokens = text + delta, tokens + 1
                if request.spoken and tokens >= _TARGET_SPOKEN_TOKENS and _SENTENCE_END.search(text[-8:]):
                    return
            await generation
        finally:
            self._open_reply_count -= 1
            closed.set()
            generation.cancel()

    def _generate_reply(self, request: Request, emit_delta: Callable[[str], bool]) -> None:
        """Generate the reply to `request`. Blocks until it ends, or until `emit_delta` returns True."""
        max_tokens = _MAX_SPOKEN_TOKENS if request.spoken else request.sampling.get("max_tokens") or _MAX_TEXT_TOKENS
        max_tokens = min(max_tokens, request.sampling.get("max_tokens") or max_tokens, self._context_tokens // 2)
        if self._has_thought:  # thoughts count towards the limit
            max_tokens = self._context_tokens // 2
        error_types: list[str] = []
        token_times_s: list[float] = []
        thinking_timeout_s = self._settings.thinking_timeout_s
        parser = ReplyParser()
        if self._has_forced_thoughts:
            parser.await_closing_tag()

        def handle_chunks(chunks: Any) -> bool:
            text = thought = ""
            for chunk in chunks if isinstance(chunks, list) else [chunks]:
                if "choices" not in chunk:
                    error_types.append(str(chunk.get("error", chunk).get("type")))
                for choice in chunk.get("choices", ()):
                    text += choice["delta"].get("content") or ""
                    thought += choice["delta"].get("reasoning_content") or ""
            if text or thought:
                token_times_s.append(time.monotonic())
            if thought:
                parser.mark_separate_thoughts()
            text = parser.add_text(text)
            self._has_thought |= parser.has_thoughts
            is_thinking = bool(thought or parser.is_thinking) and not text
            if is_thinking and token_times_s and time.monotonic() - token_times_s[0] > thinking_timeout_s:
                error_types.append("it was still thinking after llm.thinking_timeout_s")
            return emit_delta(text) or bool(error_types)

        server = self._get_server()
        max_prompt_tokens = self._context_tokens - max_tokens
        # The prompt's token count is an estimate, which unusual text can exceed.
        for prompt_tokens in (max_prompt_tokens, max_prompt_tokens // 4):
            if emit_delta(""):  # closed while the model was loading
                return
            error_types.clear()
            body = {name: request.sampling.get(name, default) for name, default in _DEFAULT_SAMPLING.items()} | {
                "messages": render_fitted_messages(request, prompt_tokens, log_prompt=self._settings.log_prompts),
                "max_tokens": max_tokens,
                "stop": list(request.sampling.get("stop_sequences") or ()),
                "repeat_penalty": 1.1,  # small models loop without it
                "chat_template_kwargs": {"enable_thinking": False},
                "stream": True,
                "return_progress": True,  # allows cancellation during the prefill of a long prompt
            }
            try:
                server.handle_chat_completions(body, handle_chunks)
            except RuntimeError as error:
                raise ProviderError(f"the embedded model failed ({type(error).__name__})") from error
            if "exceed_context_size_error" not in error_types:
                break
        if error_types:
            raise ProviderError(f"the embedded model failed ({error_types[0]})")
        if not parser.is_thinking:
            emit_delta(parser.finish_reply()[0])
        if tokens_per_s := sizing.measure_tokens_per_s(token_times_s):
            self._adjust_model_size(server, tokens_per_s)

    def _adjust_model_size(self, server: Any, tokens_per_s: float) -> None:
        """Switch models if `server`, which generated `tokens_per_s`, is needlessly fast or too slow."""
        with self._load_lock:
            if server is self._larger_server:
                # Concurrent replies share the threads, so their rate says nothing about the machine.
                if tokens_per_s < sizing.SPEAKING_TOKENS_PER_S and self._open_reply_count <= 1:
                    log.warning(
                        "The larger LLM generated %.1f tokens a second, so the smaller one is used", tokens_per_s
                    )
                    self._larger_server = None
            elif self._larger_model and sizing.can_run_large_model(tokens_per_s, THREAD_COUNT):
                # A daemon thread, so that a download never delays the exit.
                threading.Thread(target=self._load_larger_model, args=[self._larger_model], daemon=True).start()
                self._larger_model = None

    def _load_larger_model(self, model: str) -> None:
        try:
            server = start_server(ensure_gguf_file(model), self._context_tokens)
        except CrosstalkError as error:
            log.warning("The smaller LLM stays in use: %s", error)
            return
        with self._load_lock:
            self._larger_server, self._server = server, None
        log.info("The embedded LLM is now %s", model)

    def _get_server(self) -> Any:
        with self._load_lock:
            if self._larger_server:
                return self._larger_server
            self._server = self._server or start_server(self._file, self._context_tokens)
            return self._server


def load_llama_llm(settings: Settings) -> LlamaLLM:
    """Return the local LLM. On the first start, blocks while the model is downloaded and converted."""
    embedded = settings.embedded
    model, larger_model = (
        (sizing.SMALL_MODEL, sizing.LARGE_MODEL) if embedded.model == "auto" else (embedded.model, None)
    )
    return LlamaLLM(ensure_gguf_file(model), embedded.context_tokens, settings.llm, larger_model)
