"""Turn-taking with the local providers in real-time calls, compared with the same providers run sequentially.

Each scene has its own call, whose greeting is the agent utterance that the scene replies to. Turns are measured one
at a time, as in the sequential baseline, while the next calls play their greetings.
"""

import argparse
import asyncio
import json
import random
import shutil
import tempfile
from contextlib import chdir
from itertools import pairwise
from pathlib import Path
from statistics import mean, median
from time import monotonic

import numpy as np

from benchmarks.live_caller import FRAME_S, LiveCaller, open_live_call
from benchmarks.scenes import SAMPLE_RATE_HZ, Scene, load_scenes, mix_background_speech
from crosstalk.config import load_settings
from crosstalk.dialog.interfaces import Response, UserMessage
from crosstalk.resources import ASSETS
from crosstalk.runtime import open_runtime
from crosstalk.turns.transcript import join_words
from tests.support.server import RunningServer, start_server

CONFIG = "".join(f'[{job}]\nprovider = "local"\n' for job in ("stt", "tts", "llm"))
CONFIG += "[server]\nmax_calls = 16\n[turns]\ncheck_in_after_s = 120\n"  # queued calls stay silent until measured
BASELINE_ENDPOINTING_DELAY_S = 0.5
REPLY_TIMEOUT_S = 6.0
BARGE_IN_TIMEOUT_S = 3.0
OVERLAP_OFFSET_S = 1.0
BACKGROUND_ONLY_S = 3.0
LONG_REPLY_QUESTION = "What is your return policy?"


def get_persona_name(scene: Scene, persona):
    """Return the name of the scene's own persona if it has `agent_text`, otherwise `persona`."""
    return scene.name if scene.agent_text else persona


def write_personas(directory, persona, scenes):
    """For each scene with `agent_text`, write a copy of `persona` that has this text as its greeting."""
    for scene in scenes:
        if scene.agent_text:
            config = shutil.copytree(ASSETS / "prompts" / persona, directory / "prompts" / scene.name) / "config.json"
            config.write_text(json.dumps(json.loads(config.read_bytes()) | {"greeting": scene.agent_text}))


async def measure_turn(caller: LiveCaller, scene: Scene):
    """Speak `scene`, and return its transcript, whether it was answered, the gap in seconds and any cut-in."""
    start, end = caller.queue_speech(scene)

    def find_reply_start():
        """Return the time of the first agent audio after the turn that does not continue a cut-in, or None."""
        return next(
            (time for time, _ in caller.get_audible_frames(end) if not caller.get_audible_frames(time - 0.3, time)),
            None,
        )

    reply_start = await caller.wait_until(find_reply_start, end + REPLY_TIMEOUT_S)
    texts = {message["id"]: message["text"] for _, message in caller.find_messages(start, type="transcript")}
    transcript = " ".join(filter(None, texts.values()))
    return {
        "heard": transcript,
        "answered": bool(reply_start and transcript),
        "asked_again": bool(reply_start and not transcript),
        "response_delay": reply_start - end if reply_start else REPLY_TIMEOUT_S,
        "gap": reply_start - end if reply_start and transcript else REPLY_TIMEOUT_S,
        "cut_in": len(caller.get_audible_frames(start, end)) * FRAME_S > 0.1,
    }


async def measure_overlap(caller: LiveCaller, scene: Scene):
    """Speak `scene` during a long reply, and return whether and how quickly playback ducked and stopped."""
    question_time = monotonic()
    await caller.socket.send(json.dumps({"type": "text", "text": LONG_REPLY_QUESTION}))
    if not (frames := await caller.wait_until(lambda: caller.get_audible_frames(question_time), question_time + 20)):
        raise TimeoutError("no reply audio within 20 s of the text message")
    await asyncio.sleep(frames[0][0] + OVERLAP_OFFSET_S - monotonic())
    ducked_rms = np.percentile([level for _, level in caller.get_audible_frames(question_time)], 95) / 10**0.5
    start, end = caller.queue_speech(scene)
    deadline = start + BARGE_IN_TIMEOUT_S if scene.kind == "interruption" else end + 1.5
    final_replies = await caller.wait_until(
        lambda: caller.find_messages(question_time, type="reply", final=True), deadline
    )
    stopped = bool(final_replies and final_replies[0][1]["interrupted"])
    reply_end = final_replies[0][0] if final_replies else deadline
    unducked_times = [
        start,
        *(time + FRAME_S for time, level in caller.get_audible_frames(start, reply_end) if level > ducked_rms),
        np.inf,
    ]
    playback_end = max((time + FRAME_S for time, _ in caller.get_audible_frames(start, reply_end)), default=start)
    return {
        "stopped": stopped,
        # Speech level varies naturally, so a 10 dB drop counts as ducking only after 0.3 s.
        "yield": next(time for time, next_time in pairwise(unducked_times) if next_time - time >= 0.3) - start,
        "stop": playback_end - start if stopped else BARGE_IN_TIMEOUT_S,
        "survived": not stopped and (bool(final_replies) or unducked_times[-2] > end),
    }


async def measure_noisy_turn(caller: LiveCaller, scene: Scene):
    """Return the result of `measure_turn`, and whether background speech had already caused a false turn."""
    false_turns = [message for _, message in caller.find_messages(0, type="transcript", final=True) if message["text"]]
    false_turns += [
        message for _, message in caller.find_messages(0, type="reply", final=True) if message["interrupted"]
    ]
    return {"noise_turn": bool(false_turns)} | await measure_turn(caller, scene)


async def run_scenes(server: RunningServer, persona, measure_scene, scenes, concurrency=1, make_background=None):
    """Run `measure_scene` on each scene in its own call, `concurrency` at a time, and return the results."""
    measurement_slots, call_slots = asyncio.Semaphore(concurrency), asyncio.Semaphore(3 * concurrency)

    async def run_scene(scene: Scene):
        async with (
            call_slots,
            open_live_call(
                server, get_persona_name(scene, persona), make_background and make_background(scene)
            ) as caller,
        ):
            await asyncio.sleep(BACKGROUND_ONLY_S if make_background else 0)
            async with measurement_slots:
                return {"scene": scene.name, "kind": scene.kind} | await measure_scene(caller, scene)

    return await asyncio.gather(*map(run_scene, scenes))


async def measure_live_calls(server: RunningServer, persona, turns, overlaps, noisy, all_scenes):
    """Return the results for `turns`, `overlaps` and `noisy` scenes, by group."""
    async with server.open_session(mode="voice", sample_rate=SAMPLE_RATE_HZ, persona=persona) as caller:
        await caller.send("text", text=LONG_REPLY_QUESTION)  # warm up lazily loaded models, as the baseline does
        await caller.expect_message("floor", state="speaking")
        await caller.expect_message("reply")
    return {
        "turns": await run_scenes(server, persona, measure_turn, turns),
        "overlaps": await run_scenes(server, persona, measure_overlap, overlaps, concurrency=2),
        "noisy": await run_scenes(
            server,
            persona,
            measure_noisy_turn,
            noisy,
            concurrency=3,
            make_background=lambda scene: mix_background_speech(all_scenes, scene, duration_s=40),
        ),
    }


async def measure_sequential_baseline(directory, persona, turns):
    """Return each turn's gap as the endpointing delay plus complete STT, LLM and TTS, without network or playback."""
    gaps = []
    async with open_runtime(load_settings(directory / "config.toml", directory / "data")) as runtime:
        await runtime.knowledge.warm_up()
        for scene in [turns[0], *turns]:
            conversation = await runtime.agent.start_conversation(
                mode="voice", persona=get_persona_name(scene, persona)
            )
            await _read_reply(conversation.create_fixed_response("greeting", "voice"))
            pcm = (
                np.pad(scene.audio, round(BASELINE_ENDPOINTING_DELAY_S * SAMPLE_RATE_HZ))
                .clip(-32768, 32767)
                .astype("<i2")
            )
            start_time = monotonic()
            words = await asyncio.to_thread(runtime.speech_providers.stt.transcribe, pcm.tobytes())
            text = (
                await _read_reply(conversation.create_response(UserMessage(join_words(words), "voice", words)))
                if words
                else ""
            )
            await asyncio.to_thread(runtime.speech_providers.tts.synthesize_pcm, text, SAMPLE_RATE_HZ)
            gaps.append(BASELINE_ENDPOINTING_DELAY_S + monotonic() - start_time if text else REPLY_TIMEOUT_S)
    return gaps[1:]


async def _read_reply(reply: Response):
    reply.commit()
    text = "".join([chunk async for chunk in reply.stream_text()])
    await reply.finish_turn()
    return text


def format_table(results, baseline_gaps):
    """Return the Markdown table of `results`, with the gaps compared to `baseline_gaps`."""

    def format_count(rows, name):
        return f"{sum(row[name] for row in rows)} of {len(rows)}"

    def filter_results(group, kind):
        return [row for row in results[group] if row["kind"] == kind]

    def format_median(rows, name):
        return f"{1000 * median(row[name] for row in rows):.0f} ms" if rows else "-"

    gaps, interruptions = [row["gap"] for row in results["turns"]], filter_results("overlaps", "interruption")
    rows = [
        (
            f"Gap, {name}",
            f"{1000 * statistic(gaps):.0f} ms",
            f"{1000 * statistic(baseline_gaps):.0f} ms",
            f"{statistic(gaps) / statistic(baseline_gaps):.2f}",
        )
        for name, statistic in (("median", median), ("mean", mean))
        if gaps
    ]
    unanswered = [row for row in results["turns"] if not row["answered"]]
    measures = {
        "Turns answered": format_count(results["turns"], "answered"),
        "Other turns with a request to repeat": format_count(unanswered, "asked_again"),
        "Delay of that request, median": format_median(unanswered, "response_delay"),
        "Cut-ins": format_count(results["turns"], "cut_in"),
        "Cut-ins in dictation": format_count(filter_results("turns", "dictation"), "cut_in"),
        "Time to duck, median": format_median(interruptions, "yield"),
        "Time to stop, median": format_median(interruptions, "stop"),
        "Barge-ins that stop playback": format_count(interruptions, "stopped"),
        "Backchannels that do not stop playback": format_count(filter_results("overlaps", "backchannel"), "survived"),
        "Noises that do not stop playback": format_count(filter_results("overlaps", "noise"), "survived"),
        "Background speech: turns answered": format_count(results["noisy"], "answered"),
        "Background speech: gap, median": format_median(results["noisy"], "gap"),
        "Background speech: calls with a false turn": format_count(results["noisy"], "noise_turn"),
    }
    rows += [(name, value, "", "") for name, value in measures.items() if value not in ("-", "0 of 0")]
    return "\n".join(
        f"| {' | '.join(row)} |" for row in [("Measure", "Crosstalk", "Sequential", "Ratio"), ("---",) * 4, *rows]
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenes", nargs="?", type=Path, help="a directory with scenes.json; default: Piper TTS")
    parser.add_argument("--persona", default="desk", help='"talk" measures open conversation')
    parser.add_argument("--turns", type=int, default=4, help="maximum number of turns and dictations")
    parser.add_argument("--overlaps", type=int, default=2, help="maximum number of barge-ins, backchannels and noises")
    parser.add_argument("--noisy", type=int, default=2, help="maximum number of turns with background speech")
    parser.add_argument("--json", type=Path, metavar="FILE", help="also write each scene's result to FILE")
    args = parser.parse_args()
    all_scenes = load_scenes(args.scenes)
    shuffled = random.Random(0).sample(all_scenes, len(all_scenes))
    turns = [scene for scene in shuffled if scene.kind in ("turn", "dictation")][: args.turns]
    noisy = [scene for scene in shuffled if scene.kind == "turn"][: args.noisy]
    overlaps = [scene for scene in shuffled if scene.kind not in ("turn", "dictation")][: args.overlaps]
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        write_personas(Path(directory), args.persona, all_scenes)
        with start_server(directory, CONFIG, args=["--sample"]) as server:
            results = asyncio.run(measure_live_calls(server, args.persona, turns, overlaps, noisy, all_scenes))
        baseline_gaps = asyncio.run(measure_sequential_baseline(Path(directory), args.persona, turns)) if turns else []
    if args.json:
        args.json.write_text(json.dumps(results | {"staged": baseline_gaps}, indent=1, default=bool))
    print(format_table(results, baseline_gaps))


if __name__ == "__main__":
    main()
