"""Gap versus cut-in rate, for silence-only endpointing and the predictor: python -m benchmarks.tradeoff [FILE...]

With transcripts, it also writes docs/tradeoff.svg. Without any, it prints the points for the sample call.
"""

import argparse
import html
import math
from pathlib import Path

from crosstalk.config import Settings
from crosstalk.replay import SAMPLE, Summary, replay
from crosstalk.replay.writers.formatting import format_metric

POLICY_STYLES = {"silence": ("Silence alone", "#b4501e"), "default": ("With the predictor", "#0b6b5d")}
WIDTH, HEIGHT = 640, 400
LEFT, RIGHT, TOP, BOTTOM = 66, 616, 48, 344
SHOWN_PATIENCES = (0.25, 0.45, 0.75, 1.0)


def get_curve_points(summary: Summary, policy: str) -> list[tuple[float, float]]:
    """Return (mean gap in seconds, cut-in rate) for each point in the sweep of `policy`."""
    return [(point.scores.gap_mean_s or 0, point.scores.cut_in_rate or 0) for point in summary.sweeps[policy]]


def render_svg(summary: Summary, title: str) -> str:
    """Return the chart as SVG, with a white background so that it stays legible on a dark page."""
    max_gap_s = math.ceil(2 * max(gap for policy in POLICY_STYLES for gap, _ in get_curve_points(summary, policy))) / 2

    def to_pixels(gap_s: float, rate: float) -> tuple[float, float]:
        return round(LEFT + (RIGHT - LEFT) * gap_s / max_gap_s, 1), round(BOTTOM - (BOTTOM - TOP) * rate, 1)

    def render_text(x: float, y: float, content: str, anchor: str = "middle", attributes: str = "") -> str:
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}" {attributes}>{html.escape(content)}</text>'

    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {HEIGHT}" width="{WIDTH}" '
        'font-family="sans-serif" font-size="13" fill="#444">',
        f'<rect width="{WIDTH}" height="{HEIGHT}" rx="8" fill="#fff"/>',
        render_text(LEFT, 28, title, "start"),
        render_text((LEFT + RIGHT) / 2, HEIGHT - 14, "Mean gap before the answer"),
        render_text(
            -(TOP + BOTTOM) / 2, 20, "Pauses inside a turn that are cut into", attributes='transform="rotate(-90)"'
        ),
    ]
    for rate in (0, 0.25, 0.5, 0.75, 1):
        y = to_pixels(0, rate)[1]
        parts += [
            f'<path d="M{LEFT} {y}H{RIGHT}" stroke="#e4e4e4"/>',
            render_text(LEFT - 6, y + 4, f"{rate:.0%}", "end"),
        ]
    for tick in range(round(2 * max_gap_s) + 1):
        x = to_pixels(tick / 2, 0)[0]
        parts += [f'<path d="M{x} {TOP}V{BOTTOM}" stroke="#e4e4e4"/>', render_text(x, BOTTOM + 18, f"{tick / 2:g} s")]
    for row, (policy, (name, colour)) in enumerate(POLICY_STYLES.items()):
        points = [to_pixels(*point) for point in get_curve_points(summary, policy)]
        coordinates = " ".join(f"{x},{y}" for x, y in points)
        parts.append(f'<polyline points="{coordinates}" fill="none" stroke="{colour}" stroke-width="2.5"/>')
        parts += (f'<circle cx="{x}" cy="{y}" r="3.5" fill="{colour}"/>' for x, y in points)
        parts.append(render_text(RIGHT - 12, TOP + 24 + 20 * row, name, "end", f'fill="{colour}" font-weight="bold"'))
    default_scores = summary.scores["default"]
    x, y = to_pixels(default_scores.gap_mean_s or 0, default_scores.cut_in_rate or 0)
    parts.append(
        f'<circle cx="{x}" cy="{y}" r="8" fill="none" stroke="{POLICY_STYLES["default"][1]}" stroke-width="2"/>'
    )
    return "\n".join([*parts, render_text(x + 6, y - 14, "default", "start"), "</svg>\n"])


def print_points(summary: Summary, files: list[Path]) -> None:
    """Print the predictor's cut-in rates, and those of silence-only endpointing at the same mean gaps.

    The baseline is replayed at each gap, because interpolating between its points would favour the predictor.
    """
    points = [point for point in summary.sweeps["default"] if point.value in SHOWN_PATIENCES]
    baselines = {f"silence:{point.scores.gap_mean_s}": point for point in points}
    silence = replay(*files, policies=list(baselines), sweep=False, settings=Settings()).pooled.scores
    print("| Patience | Mean gap | Cut-ins with the predictor | Cut-ins of silence alone, at that gap |")
    print("|---|---:|---:|---:|")
    for baseline, point in baselines.items():
        cut_ins = (format_metric(scores, "cut_in_rate") for scores in (point.scores, silence[baseline]))
        print(f"| {point.value:g} | {point.scores.gap_mean_s:.2f} s | {' | '.join(cut_ins)} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--corpus", default="", help="corpus name for the chart's title")
    parser.add_argument("--out", type=Path, default=Path(__file__).parents[1] / "docs" / "tradeoff.svg")
    options = parser.parse_args()
    files = options.files or [SAMPLE]
    summary = replay(*files, policies=list(POLICY_STYLES), settings=Settings()).pooled
    default_scores = summary.scores["default"]
    if not (default_scores.changes and default_scores.holds):
        parser.error("expected pauses that end a turn and pauses that do not; the transcripts lack one kind")
    pause_count, conversation_count = default_scores.changes + default_scores.holds, default_scores.conversations
    sample_size = f"{pause_count:,} pauses in {conversation_count} conversation{'s' * (conversation_count > 1)}"
    title = f"{options.corpus}: {sample_size}" if options.corpus else sample_size
    print(f"{title}. AUC {format_metric(default_scores, 'auc')}.\n")
    print_points(summary, files)
    if options.files:
        options.out.write_text(render_svg(summary, f"{title}. Lower left is better."), encoding="utf-8", newline="\n")


if __name__ == "__main__":
    main()
