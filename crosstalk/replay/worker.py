"""The subprocess that replays files for the server, so that replay does not slow down active calls.

It reads the pickled settings and request from standard input, and writes the HTML page to standard output.
"""

import asyncio
import os
import pickle
import sys
from dataclasses import replace
from pathlib import Path

from crosstalk.config import Settings
from crosstalk.errors import CrosstalkError
from crosstalk.replay.conversation import group_paths, has_per_speaker_files
from crosstalk.replay.readers.recording import is_recording
from crosstalk.replay.runner import ReplayOptions, open_runner
from crosstalk.replay.study import Study
from crosstalk.replay.writers.html_view import render_view


async def replay_uploads(directory: Path, paths: list[Path], seat: str | None, settings: Settings) -> Study:
    """Replay `paths`. An upload has no options, so --audio and --join are inferred from the files."""
    transcripts = [path for path in paths if not is_recording(path)]
    recordings = [path for path in paths if is_recording(path)]
    options = ReplayOptions(seat, sweep=True, audio=recordings if len(transcripts) == 1 else (), directory=directory)
    paths = transcripts if options.audio else paths
    if len(transcripts) > 1:
        preview = await _run_replay(transcripts, ReplayOptions(policies=["silence"], directory=directory), settings)
        if has_per_speaker_files([file.source for file in preview.files]):
            options = replace(options, join=True)
            if len(group_paths(transcripts)) == 1:
                options, paths = replace(options, audio=recordings), transcripts
    return await _run_replay(paths, options, settings)


async def _run_replay(paths: list[Path], options: ReplayOptions, settings: Settings) -> Study:
    async with open_runner(options, settings) as runner:
        async for _ in runner.run(paths):
            pass
        return runner.build_study()


def main() -> None:
    """Process one request. The exit status is 1 if no file could be replayed."""
    if sys.platform != "win32":
        os.nice(10)
    settings, directory, names, seat, api = pickle.load(sys.stdin.buffer)
    try:
        study = asyncio.run(replay_uploads(Path(directory), [Path(name) for name in names], seat, settings))
        page = render_view(study, api)
    except CrosstalkError as error:
        page = render_view(study := Study.from_failures(str(error)), api)
    sys.stdout.buffer.write(page.encode())
    sys.exit(0 if study.files else 1)


if __name__ == "__main__":
    main()
