"""Launches Chromium through Playwright's async API, with name resolution restricted to loopback.

async with open_page(microphone=wav) as page:
    await page.goto(server.url)
"""

import shutil
from contextlib import asynccontextmanager

import pytest
from playwright.async_api import async_playwright, expect

TIMEOUT_MS = 90_000
CHROMIUM_FLAGS = [
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
    "--disable-features=WebRtcHideLocalIpsWithMdns,MediaRouter",
    "--allow-loopback-in-peer-connection",
    "--use-fake-device-for-media-stream",
    "--disable-gpu",
]


def find_chromium():
    """Return the path of the Chromium executable, or skip the test if there is none."""
    for name in ("chromium", "chromium-browser", "google-chrome"):
        if path := shutil.which(name):
            return path
    pytest.skip("Chromium is not on PATH")


@asynccontextmanager
async def open_page(microphone=None, allow_microphone=True, **context_options):
    """Yield a page in a new browser. An uncaught JavaScript error fails the test.

    `microphone` is the path of a WAV file that the fake capture device plays once.
    """
    flags = [*CHROMIUM_FLAGS, "--use-fake-ui-for-media-stream" + ("" if allow_microphone else "=deny")]
    if microphone:
        flags.append(f"--use-file-for-fake-audio-capture={microphone}%noloop")
    expect.set_options(timeout=TIMEOUT_MS)
    executable, errors = find_chromium(), []
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=executable, args=flags)
        try:
            context = await browser.new_context(**{"locale": "en-US"} | context_options)
            context.set_default_timeout(TIMEOUT_MS)
            context.on("weberror", lambda failure: errors.append(str(failure.error)))
            yield await context.new_page()
        finally:
            await browser.close()
    assert not errors
