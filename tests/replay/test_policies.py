import asyncio
import json

import pytest

from crosstalk.errors import BadInputError
from crosstalk.replay import SAMPLE, as_json, replay
from tests.replay.conversations import SAMPLES, WORDS
from tests.support.openai import TokenProbabilities, run_fake_openai
from tests.support.providers import create_settings
from tests.support.recordings import create_silence, write_wav

CALL = SAMPLES / "plain.json"


def get_probabilities(path, policy, **options):
    (file,) = replay(path, policies=[policy], sweep=False, **options).files
    return [word["p_change"] for word in as_json(file)["words"]]


def test_predictor_has_fewer_cut_ins_than_silence_and_lists_its_corpora():
    pooled = replay(SAMPLE, seat="agent", sweep=False).pooled
    assert pooled.scores["default"].cut_ins < pooled.scores["silence"].cut_ins
    assert any("Switchboard" in corpus for corpus in pooled.trained_on["default"])


def test_probability_does_not_depend_on_later_words(write_file):
    early = get_probabilities(write_file("early.json", json.loads(CALL.read_bytes())[:6]), "default")
    assert early == pytest.approx(get_probabilities(CALL, "default")[:6], abs=1e-3)


def test_unsupported_language_gives_note_and_no_probabilities():
    (file,) = replay(CALL, policies=["default"], language="FI-fi", sweep=False).files
    assert 'not made for "fi"' in file.notes[0]
    assert file.summary.scores["default"].auc is None


def test_custom_policy_receives_only_past_words_and_audio(tmp_path):
    heard = []

    class Listener:
        def predict(self, words, audio):
            heard.append((len(words), words[-1].end, audio.samples.shape[1] / audio.rate_hz))
            return 0.25

    assert get_probabilities(CALL, Listener(), audio=write_wav(tmp_path / "call.wav", create_silence(6))) == [
        0.25
    ] * len(WORDS)
    assert heard == [(count, row[3], row[3]) for count, row in enumerate(WORDS, 1)]


def test_custom_policy_loads_from_file(write_file):
    source = write_file("mine.py", "class Asks:\n def predict(self, words, audio): return float('?' in words[-1].text)")
    assert get_probabilities(CALL, f"{source}:Asks")[2:5] == [0, 1, 0]


@pytest.mark.parametrize(("body", "message"), [("1 / 0", "raised ZeroDivisionError"), ("7", "not a probability")])
def test_custom_policy_error_names_class_and_timestamp(write_file, body, message):
    source = write_file("mine.py", f"class Bad:\n def predict(self, words, audio): return {body}")
    with pytest.raises(BadInputError, match=f"at 0.8 s: Bad.predict .*{message}"):
        get_probabilities(CALL, f"{source}:Bad")


def test_prediction_file_assigns_probability_to_preceding_word(write_file):
    predictions_path = write_file("theirs.csv", "time;probability\n0,7;0,1\n1,85;0,9\n2,1;0,3\n")
    assert get_probabilities(CALL, str(predictions_path))[:5] == [0.1, None, None, 0.9, None]


def test_json_output_is_valid_prediction_file(write_file):
    (file,) = replay(CALL, policies=["default"], sweep=False).files
    assert get_probabilities(CALL, str(write_file("earlier.json", as_json(file)))) == get_probabilities(CALL, "default")


@pytest.mark.parametrize("policy", ["patient", "silence:soon", "silence:0", "absent.py:Mine"])
def test_unknown_policy_is_rejected(policy):
    with pytest.raises(BadInputError, match=f"--policy {policy}"):
        get_probabilities(CALL, policy)


async def test_openai_policy_returns_probabilities():
    async with run_fake_openai() as openai:
        openai.answer = lambda body: TokenProbabilities(
            {"#": 0.9, " and": 0.1} if body["messages"][-1]["content"].endswith("order") else {" and": 0.99, "#": 0.01}
        )
        settings = create_settings(prediction={"base_url": openai.url, "timeout_s": 60})
        probabilities = await asyncio.to_thread(get_probabilities, CALL, "openai:their-model", settings=settings)
    assert {request.body["model"] for request in openai.requests if request.body} == {"their-model"}
    assert probabilities[3] == max(probabilities) > probabilities[2]


async def test_replay_runs_inside_running_event_loop():
    study = replay(CALL, "absent.vtt", policies=["silence"], strict=False)
    assert (len(study.files), study.failures) == (1, ("absent.vtt: No such file or directory",))
    assert study._repr_html_().startswith('<iframe sandbox="allow-scripts"')
