"""`crosstalk serve`: one listening socket, the uvicorn workers that share it, and their start-up and shutdown."""

import asyncio
import gc
import logging
import os
import signal
import socket
import sys
import tempfile
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from ipaddress import ip_address
from types import FrameType
from typing import Any, Literal

import uvicorn
from fastapi import FastAPI
from filelock import AsyncFileLock
from uvicorn.supervisors import Multiprocess

from crosstalk.config import Settings
from crosstalk.desk.sample_data import install_sample
from crosstalk.errors import BadInputError, CrosstalkError
from crosstalk.providers.registry import select_providers
from crosstalk.runtime import Runtime
from crosstalk.server import logs, metrics
from crosstalk.server.admin import build_sign_in_link, load_admin_token
from crosstalk.server.admission import AdmissionController
from crosstalk.server.app import create_app
from crosstalk.server.websocket.control_frames import RateLimitedWebSocketProtocol
from crosstalk.server.websocket.protocol import MAX_FRAME_BYTES
from crosstalk.webhooks.dispatcher import create_signer

UNREAD_OUTPUT_TIMEOUT_S = 20

SamplePolicy = Literal["yes", "no", "if_new"]
"""Whether to install the sample shop. "if_new" installs it at the first start, unless the store has other data."""


def run_server(settings: Settings, host: str, port: int, workers: int, sample: SamplePolicy) -> None:
    """Serve until SIGINT or SIGTERM. Raises `BadInputError` if `host` and `port` cannot be bound."""
    logs.configure_logging(settings.server.log_format)
    create_signer(settings)  # reports a missing secret once, before any worker starts
    listener = _bind_socket(host, port)
    providers = ", ".join(f"{stage} = {provider}" for stage, provider in select_providers(settings).items())
    print(f"Providers: {providers}", flush=True)
    listening = threading.Event()
    address = _get_local_address(listener)
    banner = _format_banner(settings, *address)
    threading.Thread(target=_announce_when_listening, args=(address, banner, listening), daemon=True).start()
    is_loopback_only = ip_address(listener.getsockname()[0]).is_loopback and not settings.server.public_url
    config = uvicorn.Config(
        partial(_create_worker_app, settings, sample, workers, is_loopback_only),
        factory=True,
        workers=workers,
        lifespan="on",
        ws=RateLimitedWebSocketProtocol,
        ws_max_size=4 * MAX_FRAME_BYTES,  # a frame slightly over the limit still gets an `error` message
        ws_per_message_deflate=False,  # PCM barely compresses, and deflate costs more than the rest of its path
        forwarded_allow_ips=[str(network) for network in settings.server.trusted_proxies],
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=10,
        timeout_worker_healthcheck=120,  # loading a model can hold the GIL for a long time
    )
    if workers == 1:
        # uvicorn raises the signal again after its shutdown, but a requested stop must exit with status 0.
        for signal_number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(signal_number, lambda *_: sys.exit(0))
        uvicorn.Server(config).run([listener])
        return
    with tempfile.TemporaryDirectory(prefix="crosstalk-metrics-") as metrics_directory:
        os.environ[metrics.DIRECTORY_VARIABLE] = metrics_directory
        os.environ["DISABLE_TQDM"] = "1"  # the hidden progress bar of bm25s leaks a semaphore, and warns at each stop
        Multiprocess(config, sockets=[listener]).run()
    if not listening.is_set():
        sys.exit(1)


def _bind_socket(host: str, port: int) -> socket.socket:
    """Bind before the models load, so that a port in use is reported at once. Each worker listens when it is ready."""
    try:
        candidates = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM, proto=socket.IPPROTO_TCP)
        family, socket_type, protocol, _, address = min(candidates)  # IPv4, if the name has both families
        listener = socket.socket(family, socket_type, protocol)
        if os.name == "posix":  # on Windows, this option would let two servers share the port
            listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        # uvicorn closes a connection only after its output is sent, which never happens if the client stops reading.
        if option := getattr(socket, "TCP_USER_TIMEOUT", None):  # Linux only
            listener.setsockopt(socket.IPPROTO_TCP, option, 1000 * UNREAD_OUTPUT_TIMEOUT_S)
        listener.bind(address)
    except OSError as error:
        raise BadInputError(f"cannot serve on {host}:{port}: {error.strerror}; try another --port or --host") from None
    except UnicodeError:  # from the IDNA codec: an empty or overlong label, or a prohibited character
        raise BadInputError(f"--host {host!r} is not a valid host name or IP address") from None
    return listener


def _get_local_address(listener: socket.socket) -> tuple[str, int]:
    """Return an address at which a client on this machine can connect to `listener`."""
    host, port = listener.getsockname()[:2]
    if ip_address(host).is_unspecified:
        host = "::1" if ":" in host else "127.0.0.1"
    return host, port


def _format_banner(settings: Settings, host: str, port: int) -> str:
    local_url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    url = settings.server.public_url or local_url
    if settings.secrets.crosstalk_admin_token:  # a token that the operator chose must stay out of the log
        admin_link = f"{url}/admin (sign in with CROSSTALK_ADMIN_TOKEN)"
    else:
        admin_link = build_sign_in_link(url, load_admin_token(settings))
    public_suffix = f", for {url}" if url != local_url else ""
    return f"Crosstalk is ready at {local_url}{public_suffix}\nAdmin: {admin_link}"


def _announce_when_listening(address: tuple[str, int], banner: str, listening: threading.Event) -> None:
    while not listening.is_set():
        with suppress(OSError), socket.create_connection(address):
            listening.set()
            print(banner, flush=True)
        time.sleep(0.05)


def _create_worker_app(settings: Settings, sample: SamplePolicy, workers: int, is_loopback_only: bool) -> FastAPI:
    """Return the app of one worker process, with the process-wide set-up that a mounted app must not do."""
    logs.configure_logging(settings.server.log_format)
    app = create_app(settings, workers=workers)
    app.state.is_loopback_only = is_loopback_only
    app_lifespan = app.router.lifespan_context

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        # uvicorn would defer Ctrl+C until start-up ends, and start-up may include a long download.
        uvicorn_handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        async with AsyncExitStack() as stack:
            try:
                await stack.enter_async_context(app_lifespan(app))
                await _apply_sample_policy(app.state.runtime, sample)
            except CrosstalkError as error:
                print(f"crosstalk: {error}", file=sys.stderr)
                logging.getLogger("uvicorn.error").disabled = True  # it would add a traceback
                raise
            if metrics_directory := os.environ.get(metrics.DIRECTORY_VARIABLE):
                stack.enter_context(metrics.create_liveness_lock(metrics_directory))
            gc.freeze()  # otherwise each full collection traverses every library's objects, and stalls all calls
            sys.setswitchinterval(0.001)  # otherwise a thread that imports data delays calls by 5 ms at each switch
            assert callable(uvicorn_handler)
            _install_signal_handlers(app.state.admission, app.state.runtime, uvicorn_handler)
            yield

    app.router.lifespan_context = lifespan
    return app


async def _apply_sample_policy(runtime: Runtime, sample: SamplePolicy) -> None:
    """Install the sample shop if `sample` requires it.

    The marker file keeps a removed sample from returning. It is written last, so that a failed first start is retried.
    """
    if sample == "no":
        return
    marker = runtime.settings.data / "started"
    marker.parent.mkdir(parents=True, exist_ok=True)
    async with AsyncFileLock(marker.with_suffix(".lock")):
        if sample == "yes" or (not marker.exists() and not await _has_user_data(runtime)):
            await install_sample(runtime.store, runtime.knowledge)
            await runtime.knowledge.prepare_index()  # otherwise the first question would wait for it
        marker.touch()


async def _has_user_data(runtime: Runtime) -> bool:
    documents, orders = await runtime.store.list_documents(), await runtime.store.list_orders()
    return not all(document.sample for document in documents) or not all(order.sample for order in orders.items)


def _install_signal_handlers(
    admission: AdmissionController, runtime: Runtime, uvicorn_handler: Callable[[int, FrameType | None], Any]
) -> None:
    """Drain the worker before a signal reaches `uvicorn_handler`, which closes every socket at once.

    SIGTERM waits for the calls to end, and for the replies that report the results of confirmed tools. SIGINT waits
    for neither, but closing the agent still waits for those results and stores them.
    """
    loop = asyncio.get_running_loop()

    async def drain_and_stop(signal_number: int) -> None:
        if signal_number == signal.SIGTERM:
            await admission.drain_calls(runtime.settings.server.drain_s, runtime.agent.drain_tools)
        else:
            await admission.drain_calls(0)
        uvicorn_handler(signal_number, None)

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda number, _: asyncio.run_coroutine_threadsafe(drain_and_stop(number), loop))
