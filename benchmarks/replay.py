"""Speed of `crosstalk replay` on synthetic meetings, and of its HTML view: python -m benchmarks.replay [--minutes N]"""

import argparse
import asyncio
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from crosstalk.replay import SAMPLE
from tests.support.browser import open_page
from tests.support.meeting import write_meeting

FRAME_COUNT = 60
SEEK_SCRIPT = """async ([frames, jump]) => {
    const bar = document.getElementById("position");
    for (let frame = 0; frame < frames; frame++) {
        bar.value = bar.max * ((0.5 + frame * jump) % 1);
        bar.dispatchEvent(new Event("input"));
        await new Promise(requestAnimationFrame);
    }
}"""


def time_command(title: str, minutes: float, *arguments: str | Path) -> None:
    """Run `crosstalk replay ARGUMENTS` on a conversation of `minutes`, and print its table row."""
    start_time = time.perf_counter()
    subprocess.run([sys.executable, "-m", "crosstalk", "replay", *arguments], capture_output=True, check=True)
    duration_s = time.perf_counter() - start_time
    print(f"| {title} | {minutes:g} min | {duration_s:.1f} s | {minutes * 60 / duration_s:,.0f} |", flush=True)


async def time_view(path: Path, minutes: float) -> None:
    """Print the main-thread CPU time of the HTML view at `path` in Chromium. The budget for a frame is 16 ms."""
    async with open_page() as page:
        session = await page.context.new_cdp_session(page)
        await session.send("Performance.enable", {"timeDomain": "threadTicks"})

        async def get_cpu_ms() -> float:
            metrics = (await session.send("Performance.getMetrics"))["metrics"]
            return 1000 * next(float(metric["value"]) for metric in metrics if metric["name"] == "TaskDuration")

        await page.goto(path.as_uri())
        await page.wait_for_selector('#time:has-text("/")')
        print(f"\n| The view of {minutes:g} minutes | Main-thread CPU |\n|---|---:|")
        print(f"| Page load | {await get_cpu_ms():.0f} ms |")
        for title, jump_s in (("One frame of playback", 1 / 60), ("One frame of seeking by a minute", 60)):
            initial_cpu_ms = await get_cpu_ms()
            await page.evaluate(SEEK_SCRIPT, [FRAME_COUNT, jump_s / (minutes * 60)])
            print(f"| {title} | {(await get_cpu_ms() - initial_cpu_ms) / FRAME_COUNT:.1f} ms |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=12, help="duration of a typical conversation")
    base_minutes = parser.parse_args().minutes
    print("| Replay, including start-up | Conversation | Duration | Multiple of real time |\n|---|---:|---:|---:|")
    time_command("The sample", 1, SAMPLE)
    with tempfile.TemporaryDirectory() as directory:
        page = Path(directory, "view.html")
        for minutes in (base_minutes, 10 * base_minutes):
            meeting = write_meeting(Path(directory, "meeting.json"), minutes)
            time_command("`--json`, two policies", minutes, meeting, "--json")
            time_command("`--html`, with an 18-point sweep", minutes, meeting, "--html", page)
        asyncio.run(time_view(page, 10 * base_minutes))


if __name__ == "__main__":
    main()
