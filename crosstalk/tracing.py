"""OpenTelemetry traces: one for each turn, with a span for each of its steps.

A turn's steps are buffered, and become spans when the turn is finished. No SDK code therefore runs in the gap before a
reply, a discarded speculative response leaves no spans, and the root span can begin when the user began to speak.
"""

import asyncio
import logging
import os
import time
from collections.abc import AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from importlib.metadata import entry_points
from typing import TYPE_CHECKING, Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import SpanKind, StatusCode
from pydantic_core import to_json

if TYPE_CHECKING:
    from opentelemetry.sdk.trace import TracerProvider

logger = logging.getLogger(__name__)


@dataclass(slots=True)
class Step:
    """The data of one span. Times are Unix times."""

    name: str
    attributes: dict[str, Any] = field(default_factory=dict)
    """An entry whose value is None is omitted. `error.type` sets the span's status."""
    content: dict[str, Any] = field(default_factory=dict)
    """The attributes that hold text. They are exported only with `traces.include_text`, as JSON unless a string."""
    kind: SpanKind = SpanKind.INTERNAL
    start: float = field(default_factory=time.time)
    end: float | None = None


@dataclass(frozen=True, slots=True)
class _Exporter:
    tracer: trace.Tracer
    includes_text: bool

    def export_step(self, step: Step, parent: Context) -> Context:
        """Create the span of `step` under `parent`, and return the context of its children."""
        attributes = {name: value for name, value in step.attributes.items() if value is not None}
        if self.includes_text:
            for name, value in step.content.items():
                attributes[name] = value if isinstance(value, str) else to_json(value).decode()
        span = self.tracer.start_span(step.name, parent, step.kind, attributes, start_time=int(step.start * 1e9))
        if "error.type" in attributes:
            span.set_status(StatusCode.ERROR)
        span.end(int((step.end or time.time()) * 1e9))
        return trace.set_span_in_context(span, parent)


_exporters: list[_Exporter] = []
"""One for each open `open_tracing` context that exports. The last one is used."""
_current_trace: ContextVar[TurnTrace | None] = ContextVar("turn_trace", default=None)


class TurnTrace:
    """The steps of one turn."""

    def __init__(self) -> None:
        self.model_step: Step | None = None
        """The latest LLM request, to which its provider adds attributes."""
        self._exporter = _exporters[-1] if _exporters else None
        self._steps: list[Step] = []
        self._root_context: Context | None = None

    @property
    def is_enabled(self) -> bool:
        return self._exporter is not None

    def activate(self) -> None:
        """Make this the trace of `record_step` in the current task, and in the tasks that it starts from now on."""
        _current_trace.set(self if self._exporter else None)

    def add_step(self, step: Step) -> None:
        """Buffer `step`. If it has outlasted the turn, as a tool can after a barge-in, export it now."""
        if self._exporter and self._root_context is not None:
            self._exporter.export_step(step, self._root_context)
        else:
            self._steps.append(step)

    def finish_trace(self, root: Step) -> None:
        """Export `root` as the root of a new trace that covers all steps, and the steps as its children."""
        if self._exporter:
            root.start = min(step.start for step in (root, *self._steps))
            self._root_context = self._exporter.export_step(root, Context())
            while self._steps:
                self._exporter.export_step(self._steps.pop(0), self._root_context)


def is_tracing() -> bool:
    """Return whether the current task belongs to a turn whose trace is exported."""
    return _current_trace.get() is not None


@contextmanager
def record_step(step: Step) -> Iterator[Step]:
    """Add `step` to the current turn's trace, if there is one, when the context exits.

    Only the type of an exception is recorded, because its message may quote the user.
    """
    turn_trace = _current_trace.get()
    if turn_trace and step.attributes.get("gen_ai.operation.name") == "chat":
        turn_trace.model_step = step
    try:
        yield step
    except Exception as error:
        step.attributes["error.type"] = type(error).__name__
        raise
    finally:
        step.end = time.time()
        if turn_trace:
            turn_trace.add_step(step)


def annotate_model_request(attributes: Mapping[str, Any]) -> None:
    """Add `attributes` to the LLM request in progress in the current turn, if there is one."""
    if (turn_trace := _current_trace.get()) and (step := turn_trace.model_step) and step.end is None:
        step.attributes |= attributes
        if model_name := attributes.get("gen_ai.request.model"):
            step.name = f"chat {model_name}"


@asynccontextmanager
async def open_tracing(*, include_text: bool) -> AsyncIterator[None]:
    """Export traces through the application's global tracer provider, or else as the `OTEL_*` variables say."""
    global_provider = trace.get_tracer_provider()
    has_global_provider = not isinstance(global_provider, trace.ProxyTracerProvider)
    # Not made global: FastAPI would then trace requests, and their URLs hold the admin's search terms.
    own_provider = None if has_global_provider else _create_provider()
    if not (has_global_provider or own_provider):
        yield
        return
    _exporters.append(exporter := _Exporter((own_provider or global_provider).get_tracer("crosstalk"), include_text))
    try:
        yield
    finally:
        _exporters.remove(exporter)
        if own_provider:
            await asyncio.to_thread(own_provider.shutdown)


def _create_provider() -> TracerProvider | None:
    """Return a provider with the exporters that the environment selects, or None if it selects none."""
    if not (names := _list_exporter_names()):
        return None
    exporter_types = entry_points(group="opentelemetry_traces_exporter")
    if missing_names := [name for name in names if name not in exporter_types.names]:
        message = 'Traces are off: the exporter %s is not installed; for OTLP over HTTP, pip install ".[otel]"'
        logger.warning(message, missing_names[0])
        return None
    from opentelemetry.sdk.resources import Resource
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.sdk.trace.export import BatchSpanProcessor

    resource = Resource.create()
    if str(resource.attributes["service.name"]).startswith("unknown_service"):
        resource = resource.merge(Resource({"service.name": "crosstalk"}))
    provider = TracerProvider(resource=resource, shutdown_on_exit=False)
    for name in names:
        provider.add_span_processor(BatchSpanProcessor(exporter_types[name].load()()))
    return provider


def _list_exporter_names() -> list[str]:
    get_variable = os.environ.get
    has_endpoint = get_variable("OTEL_EXPORTER_OTLP_ENDPOINT") or get_variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    protocol = get_variable("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL") or get_variable("OTEL_EXPORTER_OTLP_PROTOCOL")
    otlp_name = "otlp_proto_grpc" if protocol == "grpc" else "otlp_proto_http"
    names = (get_variable("OTEL_TRACES_EXPORTER") or ("otlp" if has_endpoint else "none")).lower().split(",")
    return [otlp_name if name == "otlp" else name for name in map(str.strip, names) if name not in ("", "none")]
