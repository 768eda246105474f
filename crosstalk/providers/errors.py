"""Errors of hosted services. A server's own error text may contain an API key, so it is never included."""

import ssl
from typing import Literal

from crosstalk.errors import ProviderError
from crosstalk.providers.metrics import ERRORS

ErrorCause = Literal[
    "unreachable", "certificate", "key", "quota", "request", "server", "timeout", "dropped", "nonsense"
]

RETRY_DELAY_S = 0.1

_DESCRIPTIONS: dict[ErrorCause, str] = {
    "unreachable": "could not be reached",
    "certificate": "has a TLS certificate that this machine does not trust",
    "key": "refused the key",
    "quota": "is over its rate limit or quota",
    "request": "refused the request",
    "server": "had an internal error",
    "timeout": "did not answer in time",
    "dropped": "dropped the connection",
    "nonsense": "sent an answer that could not be understood",
}


class ServiceError(ProviderError):
    """A hosted service's failure. Creating one increments the error metric for `service` and `cause`."""

    def __init__(self, service: str, cause: ErrorCause, detail: str = "") -> None:
        super().__init__(f"{service} {_DESCRIPTIONS[cause]}" + (f" ({detail})" if detail else ""))
        self.cause, self.busy = cause, cause == "quota"
        ERRORS.labels(service, cause).inc()

    @property
    def is_transient(self) -> bool:
        """Whether the same request may succeed if it is retried."""
        return self.cause not in ("certificate", "key", "request")


def create_http_error(service: str, status: int, key_hint: str, request_hint: str) -> ServiceError:
    """Return the error for an HTTP `status`, with the hint that applies to a rejected key or request."""
    if status in (401, 403):
        return ServiceError(service, "key", f"HTTP {status}: {key_hint}")
    if status in (402, 429):
        return ServiceError(service, "quota", f"HTTP {status}")
    if status >= 500 or status == 408:
        return ServiceError(service, "server", f"HTTP {status}")
    return ServiceError(service, "request", f"HTTP {status}: {request_hint}")


def create_connect_error(service: str, error: BaseException) -> ServiceError:
    """Return the error for a failed connection attempt. `error` may wrap the exception of the socket or of TLS."""
    cause: BaseException | None = error
    while cause and not isinstance(cause, ssl.SSLCertVerificationError):
        cause = cause.__cause__ or cause.__context__
    if cause is None:
        return ServiceError(service, "unreachable")
    reason = getattr(cause, "verify_message", "verification failed")
    return ServiceError(service, "certificate", f"{reason}: add its CA to the system's trust store or SSL_CERT_FILE")
