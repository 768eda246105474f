"""Formats results as text, for both the terminal and the HTML view."""

from crosstalk.replay.results import FileResult, Summary
from crosstalk.replay.scores import METRICS, Scores


def sanitize_line(text: str) -> str:
    """Return `text` with non-printable characters replaced by spaces, to prevent terminal escape injection."""
    return "".join(character if character.isprintable() else " " for character in text)


def format_file_details(file: FileResult) -> str:
    """Return one line with the format, duration, word count and speakers of `file`."""
    conversations = [item.conversation for item in file.conversations]
    speakers = list(file.summary.statistics.speaking_s)
    parts = [file.source.format, f"{sum(item.end - item.words[0].start for item in conversations) / 60:.1f} min"]
    if len(conversations) > 1:
        parts.append(f"{len(conversations)} conversations")
    if words := sum(len(item.words) for item in conversations if not item.is_wordless):
        parts.append(f"{words:,} words{' with estimated times' * file.summary.statistics.estimated}")
    parts.append(f"speakers: {', '.join(speakers[:8])}{', ...' * (len(speakers) > 8)}")
    if seat := file.conversations[0].seat:
        parts.append(f"agent as {seat}")
    return " · ".join(parts)


def format_metric(scores: Scores, name: str) -> str:
    """Return the metric `name` of `scores` as text, with its confidence interval if it has one."""
    value, format_spec = getattr(scores, name), METRICS[name][1]
    if value is None:
        return "-"
    text = f"{'~' * scores.estimated}{value:{format_spec}}{' s' * name.endswith('_s')}"
    if interval := scores.intervals.get(name):
        return f"{text} [{interval[0]:{format_spec}}, {interval[1]:{format_spec}}]"
    return text


def format_score_rows(summary: Summary) -> list[list[str]]:
    """Return a table row for each metric: its title, then one cell for each policy."""
    policies = summary.scores.values()
    return [
        [
            "Pauses: changes / holds",
            *(f"{'~' * scores.estimated}{scores.changes} / {scores.holds}" for scores in policies),
        ],
        *([title, *(format_metric(scores, name) for scores in policies)] for name, (title, _) in METRICS.items()),
        ["Starts over speech", *(f"{'~' * scores.estimated}{scores.talk_overs}" for scores in policies)],
    ]


def format_statistics_rows(summary: Summary) -> list[list[str]]:
    """Return a table row for each statistic: its title, count, mean, median and 90th percentile."""
    rows, prefix = [], "~" * summary.statistics.estimated
    for name, lengths in summary.statistics.lengths().items():
        durations = (
            "-" if duration_s is None else f"{prefix}{duration_s:.2f} s"
            for duration_s in (lengths.mean, lengths.median, lengths.p90)
        )
        rows.append([name.replace("_", " ").capitalize(), str(lengths.count), *durations])
    return rows


def list_caveats(summary: Summary) -> list[str]:
    """Return the footnotes that apply to `summary`."""
    messages = []
    if any(scores.intervals for scores in summary.scores.values()):
        messages.append("In brackets: 95% intervals, bootstrapped by conversation.")
    if summary.statistics.estimated:
        messages.append("~ marks what rests on estimated word times.")
    for policy, corpora in summary.trained_on.items():
        messages.append(f"The {policy} predictor was trained on {'; '.join(corpora)}. Scores on these flatter it.")
    return messages
