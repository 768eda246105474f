"""The client for OpenAI-compatible servers: API key selection, retries, error translation and warm-up."""

import asyncio
import ipaddress
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress
from typing import Any
from urllib.parse import urlsplit

import httpx2
import openai

from crosstalk.config import Secrets
from crosstalk.config.providers import ServiceSettings
from crosstalk.errors import BadInputError
from crosstalk.providers.api_keys import get_api_key
from crosstalk.providers.errors import RETRY_DELAY_S, ServiceError, create_connect_error, create_http_error
from crosstalk.providers.metrics import TOKENS
from crosstalk.providers.openai.refusals import identify_refusal
from crosstalk.tasks import run_in_background

OPENAI_URL = "https://api.openai.com/v1"
WARM_UP_INTERVAL_S = 50  # under the minute after which most servers and balancers close an idle connection


def is_trusted_for_openai_key(url: str) -> bool:
    """Return whether `url` is OpenAI or loopback, the only servers that get OPENAI_API_KEY.

    Any other server's key must be named in the settings.
    """
    parts = urlsplit(url)
    host = parts.hostname or ""
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost" or (parts.scheme == "https" and f".{host}".endswith(".api.openai.com"))


class OpenAIClient:
    """A client for `service`. `name` identifies it in errors and metrics."""

    def __init__(self, name: str, service: ServiceSettings, secrets: Secrets) -> None:
        self.name = name
        url = service.base_url or OPENAI_URL  # always given, so that no stray OPENAI_BASE_URL can redirect the key
        host = urlsplit(url).hostname or ""
        self.is_openai = host.endswith((".openai.com", ".azure.com"))
        key = get_api_key(service, secrets.openai_api_key if is_trusted_for_openai_key(url) else None)
        if not key and not service.base_url:
            raise BadInputError(f"{name} needs a key: set OPENAI_API_KEY, or give the base_url of another server")
        self.key_hint = (
            f"check {service.api_key_env or 'OPENAI_API_KEY'}"
            if key
            else "none was sent; name the variable that holds this server's key in api_key_env"
        )
        self.uses_tls = url.startswith("https:")
        self.last_request_time: float | None = None
        """The event loop's time at the latest `post_json`."""
        self.timed_out = asyncio.Event()
        """Set by each request that times out."""
        self._warm_up_due = asyncio.Event()
        limits = httpx2.Limits(
            max_connections=None, max_keepalive_connections=32, keepalive_expiry=WARM_UP_INTERVAL_S + 5
        )
        self.sdk = openai.AsyncOpenAI(
            base_url=url,
            api_key=key or "none",
            admin_api_key="",
            timeout=None,  # each use has a deadline of its own
            max_retries=0,  # the SDK would obey a Retry-After of up to two minutes
            http_client=openai.DefaultAsyncHttpxClient(limits=limits),
        )

    @asynccontextmanager
    async def open(self) -> AsyncIterator[None]:
        """Keep a connection warm while the context is entered."""
        async with self.sdk, run_in_background(self._keep_warm()):
            yield

    def request_warm_up(self) -> None:
        """Open a new connection, since a cancelled request closes its own just before the next generation needs one."""
        self._warm_up_due.set()

    async def post_json(self, path: str, body: dict[str, Any]) -> Any:
        """Post `body` and return plain JSON.

        The SDK's typed methods spend milliseconds on each request and response.
        """
        self.last_request_time = asyncio.get_running_loop().time()
        if body.get("stream"):
            stream = openai.AsyncStream[object]
            return await self.sdk.post(path, body=body, cast_to=object, stream=True, stream_cls=stream)
        return await self.sdk.post(path, body=body, cast_to=object)

    async def request_with_retry[T](
        self, request: Callable[[], Awaitable[T]], timeout_s: float, timeout_detail: Callable[[], str] = str
    ) -> T:
        """Return the result of `request`, retried once after a transient error, all within `timeout_s`.

        Raises `ServiceError`.
        """
        deadline = asyncio.get_running_loop().time() + timeout_s

        async def send_request(delay_s: float) -> T:
            with self.translate_errors(timeout_detail):
                async with asyncio.timeout_at(deadline):
                    if delay_s:
                        await asyncio.sleep(delay_s)
                    try:
                        return await request()
                    except asyncio.CancelledError:
                        self.request_warm_up()
                        raise

        try:
            return await send_request(0)
        except ServiceError as error:
            if not error.is_transient or error.cause == "timeout":
                raise
        return await send_request(RETRY_DELAY_S)

    @contextmanager
    def translate_errors(self, timeout_detail: Callable[[], str] = str) -> Iterator[None]:
        """Raise a `ServiceError` for an SDK exception or a malformed response. `timeout_detail` explains a timeout."""
        try:
            yield
        except openai.APIStatusError as error:
            if refusal := identify_refusal(error):
                raise ServiceError(self.name, "request", f"HTTP {error.status_code}: {refusal.description}") from None
            parameter = error.param if error.param and error.param.isidentifier() else "the model and base_url"
            raise create_http_error(self.name, error.status_code, self.key_hint, f"check {parameter}") from None
        except TimeoutError, openai.APITimeoutError:
            self.timed_out.set()
            raise ServiceError(self.name, "timeout", timeout_detail()) from None
        except (openai.APIConnectionError, httpx2.HTTPError) as error:
            if isinstance(error.__cause__, httpx2.ConnectError | httpx2.ProxyError):
                raise create_connect_error(self.name, error) from None
            raise ServiceError(self.name, "dropped") from None
        except openai.APIResponseValidationError:
            raise ServiceError(self.name, "nonsense") from None
        except openai.APIError:
            raise ServiceError(self.name, "server") from None
        except ValueError, LookupError, TypeError, AttributeError, RecursionError:
            raise ServiceError(self.name, "nonsense") from None

    def record_token_usage(self, response: dict[str, Any]) -> None:
        """Add the `usage` in `response`, if any, to the token metric."""
        if usage := response.get("usage"):
            TOKENS.labels(self.name, "input").inc(usage.get("prompt_tokens") or 0)
            TOKENS.labels(self.name, "output").inc(usage.get("completion_tokens") or 0)

    async def _keep_warm(self) -> None:
        """Keep the SDK's initialization and any TLS handshake out of the response latency."""
        while True:
            self._warm_up_due.clear()
            with suppress(openai.OpenAIError, ValueError):
                await self.sdk.get("/models", cast_to=bytes, options={"timeout": 5})  # costs nothing
            if not self.uses_tls:
                return
            with suppress(TimeoutError):
                await asyncio.wait_for(self._warm_up_due.wait(), WARM_UP_INTERVAL_S)
