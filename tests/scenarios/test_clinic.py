"""The scenarios of `examples/clinic`, with the local providers."""

import sys

import pytest

import crosstalk
from tests.support.server import ROOT

CLINIC = ROOT / "examples" / "clinic"


@pytest.fixture
def clinic_settings(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    yield crosstalk.load_settings(CLINIC / "config.toml", tmp_path)
    sys.modules.pop("clinic", None)  # with its appointments


def test_clinic_passes_its_scenarios_in_chat(clinic_settings):
    with crosstalk.ScenarioRunner(clinic_settings) as runner:
        results = [runner.assert_passes(path) for path in (CLINIC / "scenarios").glob("*.toml")]
    assert len(results) >= 4
    assert [name for name, *_ in sys.modules["clinic"].appointments.values()] == ["Robin Lee"]


def test_clinic_books_five_fields_and_takes_a_correction_by_voice(clinic_settings):
    """A call runs in real time, so this is the one scenario that has every field, a barge-in and a correction."""
    with crosstalk.ScenarioRunner(clinic_settings, voice=True) as runner:
        result = runner.assert_passes(CLINIC / "scenarios" / "correction.toml")
    assert len(result.gaps_s) == len(result.turns)
