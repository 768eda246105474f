"""The metrics of one small conversation, checked against values computed by hand."""

import pytest

from crosstalk.config import Settings
from crosstalk.replay import replay
from tests.replay.conversations import SAMPLES, build_words

CONVERSATION = build_words(
    ("A", 0.0, "where is"),  # then a hold of 0.4 s
    ("A", 1.4, "my"),  # a hold of 1.0 s
    ("A", 2.9, "order"),  # a change after 0.6 s
    ("B", 4.0, "it left on monday morning"),  # a hold of 0.3 s
    ("A", 4.5, "mm-hm"),
    ("B", 6.8, "early"),  # a change after 1.2 s
    ("A", 8.5, "thank you kindly"),
    ("B", 9.8, "my pleasure"),  # 0.2 s before A has finished
)


class Table:
    def predict(self, words, audio):
        return {"is": 0.15, "my": 0.65, "morning": 0.35, "order": 0.85, "early": 0.55}.get(words[-1].text, 0.05)


@pytest.fixture
def run_replay(write_file):
    def replay_words(words=CONVERSATION, policies=("silence",), sweep=False, seat=None, **settings):
        path = write_file("talk.json", words)
        return replay(path, policies=policies, sweep=sweep, seat=seat, settings=Settings(replay=settings))

    return replay_words


def approx_values(*values):
    return pytest.approx(values, abs=1e-3)


def test_statistics_measure_recorded_timing(run_replay):
    statistics = run_replay().pooled.statistics
    assert (statistics.gaps.count, statistics.gaps.mean, statistics.gaps.p90) == approx_values(
        2, (0.6 + 1.2) / 2, 0.6 + 0.9 * (1.2 - 0.6)
    )
    assert (statistics.overlaps.count, statistics.overlaps.mean) == approx_values(1, 0.2)
    assert (statistics.pauses.count, statistics.pauses.mean, statistics.pauses.median) == approx_values(
        3, (0.4 + 1.0 + 0.3) / 3, 0.4
    )
    assert (statistics.turns.count, statistics.turns.mean) == approx_values(4, (3.4 + 3.3 + 1.5 + 1.0) / 4)
    assert (statistics.backchannels.count, statistics.overlapped_talk.count) == (1, 0)
    assert statistics.speaking_s == {"A": 8 * 0.5, "B": 8 * 0.5}


def test_silence_policy_speaks_in_pauses_longer_than_its_delay(run_replay):
    study = run_replay()
    scores, decisions = study.pooled.scores["silence"], study.files[0].conversations[0].outcomes["silence"].decisions
    assert [(d.at, d.verdict) for d in decisions if d.pause_s] == [
        (1.4, "held"),
        (2.6, "cut_in"),
        (4.1, "answered"),
        (6.8, "held"),
        (8.0, "answered"),
    ]
    assert (scores.changes, scores.holds, scores.cut_ins, scores.auc) == (2, 3, 1, None)
    assert (scores.cut_in_rate, scores.gap_mean_s, scores.precision, scores.recall) == approx_values(
        1 / 3, 0.7, 1 / 2, 1 / 2
    )
    assert (scores.backchannels, scores.backchannels_mistaken, scores.estimated) == (1, 0, False)


def test_probabilities_are_scored_at_pauses(run_replay):
    scores = run_replay(policies=[Table()]).pooled.scores["Table"]
    errors = [0.15, 0.65, 0.35, 1 - 0.85, 1 - 0.55]
    # Of the 2 x 3 pairs of a change and a hold, only 0.55 against 0.65 is misordered.
    assert (scores.auc, scores.precision_at_half, scores.recall_at_half) == approx_values(5 / 6, 2 / 3, 2 / 2)
    assert (scores.brier, scores.calibration_error) == approx_values(sum(e * e for e in errors) / 5, sum(errors) / 5)
    assert [(b.predicted, b.observed) for b in scores.calibration] == [
        (0.15, 0),
        (0.35, 0),
        (0.55, 1),
        (0.65, 0),
        (0.85, 1),
    ]


def test_longer_delay_increases_gap_and_reduces_cut_ins(run_replay):
    sweeps = run_replay(policies=["silence", Table()], sweep=True).pooled.sweeps
    assert [(p.scores.gap_mean_s, p.scores.cut_ins) for p in sweeps["silence"][:4]] == [
        (0.2, 3),
        (0.35, 2),
        (0.5, 1),
        (0.7, 1),
    ]
    gaps = [point.scores.gap_mean_s for point in sweeps["Table"]]
    assert gaps == sorted(gaps) and gaps[0] < gaps[-1]
    assert sweeps["Table"][0].scores.cut_ins > sweeps["Table"][-1].scores.cut_ins


def test_seat_limits_scoring_to_other_speakers_turns(run_replay):
    scores = run_replay(seat="b").pooled.scores["silence"]
    assert (scores.changes, scores.holds, scores.cut_ins, scores.backchannels) == (1, 2, 1, 1)


def test_change_to_third_speaker_counts_as_hold(run_replay):
    words = build_words(("A", 0, "how are sales"), ("B", 2.5, "sales are up"), ("C", 5, "costs are too"))
    scores = run_replay(words, seat="C").pooled.scores["silence"]
    assert (scores.changes, scores.holds, scores.cut_ins) == (1, 1, 1)


def test_pause_threshold_is_configurable(run_replay):
    assert run_replay(pause_s=0.5).pooled.scores["silence"].holds == 1


def test_backchannel_definition_is_configurable(run_replay):
    words = build_words(("A", 0, "it left on monday and it should reach you by friday noon"), ("B", 1, "tell me more"))
    assert run_replay(words).pooled.scores["silence"].backchannels == 0
    scores = run_replay(words, backchannels=["tell", "me", "more"], backchannel_words=3).pooled.scores["silence"]
    assert (scores.backchannels, scores.backchannels_mistaken, scores.mistaken_rate) == (1, 1, 1)


def test_response_latency_is_lower_bound_of_gap(run_replay):
    assert run_replay(latency_s=1.5).pooled.scores["silence"].gap_mean_s >= 1.5


def test_bootstrap_resamples_whole_conversations(write_file):
    never = write_file("never.json", build_words(*[("A", index * 0.8, "so") for index in range(4)]))
    always = write_file("always.json", build_words(*[("A", index * 2, "so") for index in range(4)]))
    study = replay(never, always, policies=["silence"], sweep=False)
    pooled = study.pooled.scores["silence"]
    # A quarter of the resamples hold one conversation twice. Resampled pauses would seldom all agree.
    assert (pooled.cut_in_rate, pooled.intervals["cut_in_rate"]) == (0.5, (0, 1))
    assert not study.files[0].summary.scores["silence"].intervals


def test_pooled_scores_are_estimated_if_any_file_is():
    study = replay(SAMPLES / "plain.json", SAMPLES / "call.srt", policies=["silence"], sweep=False)
    assert [file.summary.scores["silence"].estimated for file in study.files] == [False, True]
    assert study.pooled.scores["silence"].estimated and study.pooled.statistics.estimated
