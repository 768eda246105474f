"""Renders the interactive view: one HTML page with its styles, script, data and audio inlined."""

import base64
import hashlib
import json
import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from string import Template

from crosstalk.errors import BadInputError
from crosstalk.replay.results import Replayed, RunResults, Summary
from crosstalk.replay.segmentation import list_runs
from crosstalk.replay.writers.formatting import (
    format_file_details,
    format_score_rows,
    format_statistics_rows,
    list_caveats,
)
from crosstalk.replay.writers.json_objects import Json, serialize_decision, serialize_summary
from crosstalk.resources import WEB

AUDIO_BIT_RATE = 24_000  # bits per second; intelligible speech at 14 MB of HTML per hour
LIVE_POLICY_LABEL = "the live call"

_REPLAY_MODULES = ("time", "legend", "player", "timeline", "lists", "figures", "drop", "view")
_MODULES = ("dom.js", "picker.js", *(f"replay/{name}.js" for name in _REPLAY_MODULES))
_STYLES = ("theme.css", "picker.css", "replay/view.css", "replay/drop.css")
_MODULE_SYNTAX = re.compile(r"^import .*;\n|^export ", re.MULTILINE)


def _read_asset(name: str) -> str:
    return (WEB / name).read_text(encoding="utf-8")


@cache
def _bundle_script() -> str:
    """Return the ES modules concatenated into one script, because a file: page cannot import modules.

    The modules share one scope, so their top-level names must be unique.
    """
    return "\n".join(_MODULE_SYNTAX.sub("", _read_asset(name)) for name in _MODULES)


def build_content_security_policy() -> str:
    """Return a Content-Security-Policy that allows only the page's own script, and no network requests."""
    digest = base64.b64encode(hashlib.sha256(_bundle_script().encode()).digest()).decode()
    return (
        f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; img-src data:; "
        "media-src blob:; form-action 'self'; base-uri 'none'"
    )


def render_view(study: RunResults, api: str | None = None) -> str:
    """Return the HTML page for `study`.

    `api` is the relative URL of the server's /api/, to which a served page posts dropped files. It is None for a page
    that is saved as a file.
    """
    names = [Path(replayed.conversation.name).name for file in study.files for replayed in file.conversations]
    are_names_unique = len(set(names)) == len(names)
    data = {
        "api": api,
        "failures": study.failures,
        "pooled": _serialize_summary_tables(study.pooled),
        "files": [
            {
                "details": format_file_details(file),
                "notes": file.notes,
                "summary": _serialize_summary_tables(file.summary),
            }
            for file in study.files
        ],
        "conversations": [
            {"file": index, "name": Path(name).name if are_names_unique else name, **_serialize_conversation(replayed)}
            for index, file in enumerate(study.files)
            for replayed in file.conversations
            for name in [replayed.conversation.name]
        ],
    }
    return Template(_read_asset("replay/view.html")).substitute(
        policy=build_content_security_policy(),
        styles="\n".join(map(_read_asset, _STYLES)),
        script=_bundle_script(),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )


def _serialize_summary_tables(summary: Summary) -> Json:
    return serialize_summary(summary) | {
        "score_rows": format_score_rows(summary),
        "statistics_rows": format_statistics_rows(summary),
        "caveats": list_caveats(summary),
    }


def _serialize_conversation(replayed: Replayed) -> Json:
    conversation = replayed.conversation
    speakers = {speaker: index for index, speaker in enumerate(conversation.speakers)}
    outcomes = dict(replayed.outcomes)
    if replayed.live:
        outcomes = {LIVE_POLICY_LABEL: replace(next(iter(outcomes.values())), decisions=replayed.live), **outcomes}
    runs = sorted(list_runs(replayed.turns), key=lambda run: run.start)
    last_decision_times = [outcome.decisions[-1].at for outcome in outcomes.values() if outcome.decisions]
    return {
        "speakers": list(speakers),
        "start": max(0.0, conversation.words[0].start - 1),
        "end": max([conversation.end, *last_decision_times]) + 0.5,
        "words": [[speakers[w.speaker], round(w.start, 3), round(w.end, 3), w.text] for w in conversation.words],
        "runs": [[round(run.start, 3), round(run.end, 3), run.backchannel, run.words] for run in runs],
        "policies": {
            policy: {
                "probabilities": outcome.p_change
                if any(probability is not None for probability in outcome.p_change)
                else None,
                "decisions": [serialize_decision(decision) for decision in outcome.decisions],
            }
            for policy, outcome in outcomes.items()
        },
        "audio": _encode_audio_base64(conversation.audio) if conversation.audio else None,
    }


def _encode_audio_base64(paths: tuple[Path, ...]) -> str:
    from crosstalk.replay.audio import decode_audio, encode_audio, mix_to_mono

    try:
        samples = mix_to_mono(decode_audio(paths).samples)
    except BadInputError as error:
        raise BadInputError(f"{', '.join(path.name for path in paths)}: {error}") from None
    return base64.b64encode(encode_audio(samples, "mp3", "libmp3lame", AUDIO_BIT_RATE)).decode()
