"""Sends the queued deliveries, signed by the Standard Webhooks specification, and schedules their retries.

Every worker polls the queue, and leases a delivery by compare-and-set before it sends it. If the worker crashes, the
lease expires and the delivery is sent again with the same ID.
"""

import asyncio
import logging
import random
import ssl
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from datetime import timedelta
from http import HTTPStatus

import httpx
from standardwebhooks import Webhook
from standardwebhooks.webhooks import EmptyWebhookSecretError

from crosstalk.config import Settings
from crosstalk.config.webhooks import WebhookSettings
from crosstalk.errors import BadInputError, StoreError
from crosstalk.store.interface import Store
from crosstalk.store.models import get_utc_now
from crosstalk.store.webhooks import WebhookDelivery, update_delivery
from crosstalk.tasks import BackgroundTasks, run_in_background
from crosstalk.webhooks.payloads import build_payload

logger = logging.getLogger(__name__)

POLL_INTERVAL_S = 0.5
REQUEST_TIMEOUT_S = 15.0
LEASE_DURATION = timedelta(seconds=25)
FIRST_RETRY_DELAY_S = 2.0
MAX_RETRY_DELAY_S = 3600.0
RETRY_PERIOD = timedelta(days=3)
MAX_CONCURRENT_REQUESTS = 8
"""The limit for one receiver in one worker."""
_SHUTDOWN_TIMEOUT_S = 2.0


def create_signer(settings: Settings) -> Webhook | None:
    """Return the signer, or None if `settings` have no webhooks. Raises `BadInputError` if the secret is unusable."""
    if not settings.webhooks:
        return None
    secret = settings.secrets.crosstalk_webhook_secret
    try:
        return Webhook(secret.get_secret_value() if secret else "")
    except EmptyWebhookSecretError, ValueError:
        raise BadInputError(
            f"[[webhooks]] needs CROSSTALK_WEBHOOK_SECRET, which is {'not base64' if secret else 'not set'}; "
            "create one with: echo whsec_$(openssl rand -base64 32)"
        ) from None


@asynccontextmanager
async def run_dispatchers(settings: Settings, store: Store, signer: Webhook | None) -> AsyncIterator[None]:
    """Send deliveries until the context exits. Each receiver has its own task and connections, and delays no other."""
    async with AsyncExitStack() as stack:
        if signer:
            requests, tls_context = BackgroundTasks(), await asyncio.to_thread(httpx.create_ssl_context)
            clients = [httpx.AsyncClient(verify=tls_context, timeout=None) for _ in settings.webhooks]
            for client in clients:
                await stack.enter_async_context(client)
            stack.push_async_callback(requests.drain_tasks, _SHUTDOWN_TIMEOUT_S)
            for receiver, client in zip(settings.webhooks, clients, strict=True):
                dispatcher = _Dispatcher(store, receiver, client, signer, settings.server.public_url)
                await stack.enter_async_context(run_in_background(dispatcher.poll_queue(requests)))
        yield


def compute_retry_delay(attempt_count: int, retry_after: str = "") -> timedelta:
    """Return the exponential backoff after `attempt_count` attempts, or the `Retry-After` seconds if that is longer."""
    backoff_s = FIRST_RETRY_DELAY_S * 2 ** min(attempt_count - 1, 32) * random.uniform(0.8, 1.2)
    requested_s = float(retry_after) if retry_after.isascii() and retry_after.isdigit() else 0
    return timedelta(seconds=min(max(backoff_s, requested_s), MAX_RETRY_DELAY_S))


class _Dispatcher:
    """Sends one worker's share of the deliveries to `receiver`."""

    def __init__(
        self,
        store: Store,
        receiver: WebhookSettings,
        client: httpx.AsyncClient,
        signer: Webhook,
        public_url: str | None,
    ) -> None:
        self._store, self._receiver, self._client = store, receiver, client
        self._signer, self._public_url = signer, public_url

    async def poll_queue(self, requests: BackgroundTasks) -> None:
        """Lease each due delivery and attempt it in a task of `requests`, until cancelled."""
        attempts: set[asyncio.Task[None]] = set()
        while True:
            with suppress(StoreError):  # the queue is read again after the outage
                if free_count := MAX_CONCURRENT_REQUESTS - len(attempts):
                    for delivery in await self._store.list_due_deliveries(self._receiver.key, free_count):
                        lease = {"due": get_utc_now() + LEASE_DURATION, "attempt_count": delivery.attempt_count + 1}
                        if leased := await update_delivery(self._store, delivery, **lease):
                            attempts.add(requests.start_task(self._attempt_delivery(leased)))
            if attempts:
                _, attempts = await asyncio.wait(attempts, timeout=POLL_INTERVAL_S, return_when=asyncio.FIRST_COMPLETED)
            else:
                await asyncio.sleep(POLL_INTERVAL_S)

    async def _attempt_delivery(self, delivery: WebhookDelivery) -> None:
        if (body := await build_payload(self._store, delivery.event, self._public_url)) is None:
            return await self._store.delete_delivery(delivery.id)
        try:
            response = await self._post_payload(delivery.id, body)
        except (httpx.HTTPError, TimeoutError) as error:
            return await self._record_failure(delivery, _describe_error(error))
        if response.is_success:
            await update_delivery(self._store, delivery, status="delivered", due=None, error="")
            return None
        cause = f"HTTP {response.status_code} {httpx.codes.get_reason_phrase(response.status_code)}".strip()
        retry_after = response.headers.get("retry-after", "")
        return await self._record_failure(
            delivery, cause, retry_after, is_final=response.status_code == HTTPStatus.GONE
        )

    async def _post_payload(self, delivery_id: str, body: bytes) -> httpx.Response:
        """Return the response without its body, which is not read. A redirect is not followed."""
        now = get_utc_now()
        headers = {
            "content-type": "application/json",
            "user-agent": "Crosstalk",
            "webhook-id": delivery_id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(delivery_id, now, body),
        }
        request = self._client.stream("POST", str(self._receiver.url), content=body, headers=headers)
        async with asyncio.timeout(REQUEST_TIMEOUT_S), request as response:
            return response

    async def _record_failure(
        self, delivery: WebhookDelivery, cause: str, retry_after: str = "", *, is_final: bool = False
    ) -> None:
        due = get_utc_now() + compute_retry_delay(delivery.attempt_count, retry_after)
        if is_final or due > delivery.queued_at + RETRY_PERIOD:
            logger.error("A webhook to %s failed, and is not retried: %s", self._receiver.origin, cause)
            await update_delivery(self._store, delivery, status="failed", due=None, error=cause)
            return
        if delivery.status == "queued":
            logger.warning("A webhook to %s failed, and will be retried: %s", self._receiver.origin, cause)
        await update_delivery(self._store, delivery, status="retrying", due=due, error=cause)


def _describe_error(error: BaseException) -> str:
    """Return the cause of `error` without its message, which may quote the URL."""
    if isinstance(error, TimeoutError):
        return f"No response within {REQUEST_TIMEOUT_S:g} s"
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if cause:
        return "The TLS certificate is not trusted"
    return "The connection failed" if isinstance(error, httpx.ConnectError) else "The connection was lost"
