"""Loading and validating the settings file and the secrets."""

import re
from pathlib import Path

import pytest
from pydantic import ValidationError

from crosstalk.config import FileSettings, load_settings
from crosstalk.config.example import render_example
from crosstalk.errors import BadInputError
from crosstalk.personas import Completion

EXAMPLE = Path(__file__).parents[2] / "config.example.toml"
TEXT = '# Réglages de la boutique\n[turns]\ninterrupt = "eager"\npatience = 1.5\n\n[stt]\nprovider = "deepgram"\n'


@pytest.fixture
def load_content(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load_content(content):
        Path("config.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        return load_settings()

    return load_content


def test_the_example_file_is_up_to_date():
    assert EXAMPLE.read_text("utf-8") == render_example(), (
        "run: python -m crosstalk.config.example > config.example.toml"
    )


def test_the_example_file_shows_the_true_defaults(load_content):
    sections = re.sub(r"(?ms)^# \[.*?(?=^\[|\Z)", "", render_example())
    uncommented = load_content(re.sub(r"(?m)^# (\w+ = .+)", r"\1", sections))
    assert uncommented.model_dump(mode="json", exclude={"data", "secrets"}) == FileSettings().model_dump(mode="json")


@pytest.mark.parametrize(
    "content",
    [
        TEXT.encode("utf-8-sig"),
        TEXT.encode("utf-16"),
        TEXT.encode("cp1252"),
        TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.upper(),
        TEXT.replace("1.5", '"1.5"'),
    ],
)
def test_encoding_line_endings_and_case_do_not_change_the_settings(load_content, content):
    assert load_content(content) == load_content(TEXT)
    assert load_content(content).turns.interrupt == "eager"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("[turns]\npatiense = 2", "turns: unknown setting 'patiense': did you mean patience?"),
        ("[turn]\npatience = 2", "unknown setting 'turn': did you mean turns?"),
        ('[llm]\napi_key = "sk-secret"', "keys and tokens go in the environment"),
        ('[dialog]\nlanguage = "xx"', "dialog.language: unknown language 'xx'; expected one of: en, ja"),
        ("[turns]\npatience = 0", "turns.patience: Input should be greater than or equal to 0.25"),
        ("[turns]\npatience = 1\nPatience = 2", "patience is set twice"),
        ("[turns]\ninterrupt = eager", "not valid TOML: Invalid value (at line 2"),
        ("[store]\nretention_days = true", "store.retention_days: true is not valid here"),
        ("[server]\ntrusted_proxies = [true]", "server.trusted_proxies: true is not valid here"),
        ('[[dialog.mcp]]\nurl = "http://127.0.0.1"\ndeadline_s = true', "dialog.mcp.0.deadline_s: true is not valid"),
        ("[llm]\nparameters = { temperature = nan }", "llm.parameters: expected a finite number, not nan"),
        (f"[server]\nmax_calls = {'9' * 20}", "server.max_calls: the integer does not fit in 64 bits"),
        pytest.param(f"[server]\nmax_calls = {'9' * 5000}", "a number is too long", id="5000 digits"),
    ],
)
def test_a_bad_setting_gets_one_line_that_names_it(load_content, text, cause):
    with pytest.raises(BadInputError, match=re.escape(cause)) as raised:
        load_content(text)
    assert "\n" not in str(raised.value)
    assert "sk-secret" not in str(raised.value)


@pytest.mark.parametrize("value", [True, False, float("nan"), float("inf"), "inf", "NaN"])
def test_no_numeric_setting_accepts_a_boolean_or_a_non_finite_number(value):
    numeric_fields = [
        (model, name)
        for model in (Completion, *(type(section) for _, section in FileSettings() if section != []))
        for name, field in model.model_fields.items()
        if re.search(r"\b(int|float)\b", str(field.annotation))
    ]
    assert len(numeric_fields) > 35
    for model, name in numeric_fields:
        with pytest.raises(ValidationError, match=name):
            model(**{name: value})


def test_booleans_are_accepted_where_they_are_expected(load_content):
    settings = load_content("[store]\nkeep_audio = true\n[llm]\nparameters = { options = { think = false } }")
    assert (settings.store.keep_audio, settings.llm.parameters) == (True, {"options": {"think": False}})


def test_the_language_is_case_insensitive(load_content):
    assert load_content('[dialog]\nlanguage = "JA"').dialog.language == "ja"


def test_paths_may_be_strings(tmp_path):
    (tmp_path / "file.toml").write_text(TEXT, encoding="utf-8")
    settings = load_settings(str(tmp_path / "file.toml"), str(tmp_path / "data"))
    assert (settings.turns.interrupt, settings.data) == ("eager", tmp_path / "data")


def test_a_named_file_that_is_missing_is_an_error(tmp_path):
    with pytest.raises(BadInputError, match=r"absent\.toml: No such file"):
        load_settings(tmp_path / "absent.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_keys_come_from_the_environment_first_and_then_from_dot_env(load_content, monkeypatch, encoding):
    Path(".env").write_bytes(
        "DEEPGRAM_API_KEY=a\r\nexport openai_api_key='b'\r\nTWILIO_AUTH_TOKEN=\r\n".encode(encoding)
    )
    monkeypatch.setenv("DEEPGRAM_API_KEY", "from-the-environment")
    secrets = load_content("").secrets
    assert secrets.deepgram_api_key.get_secret_value() == "from-the-environment"
    assert secrets.openai_api_key.get_secret_value() == "b"
    assert secrets.twilio_auth_token is None
    assert "from-the-environment" not in repr(secrets)


def test_personas_beside_the_settings_file_apply_only_to_that_file(tmp_path):
    (tmp_path / "prompts").mkdir()
    (file := tmp_path / "agent.toml").touch()
    assert load_settings(file).dialog.prompts == tmp_path / "prompts"
    assert load_settings().dialog.prompts is None
