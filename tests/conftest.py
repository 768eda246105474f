import pytest

SECRETS = (
    "DEEPGRAM_API_KEY",
    "OPENAI_API_KEY",
    "CARTESIA_API_KEY",
    "ELEVENLABS_API_KEY",
    "CROSSTALK_ADMIN_TOKEN",
    "TWILIO_AUTH_TOKEN",
    "TWILIO_SHARED_KEY",
    "TEAMS_CLIENT_SECRET",
    "CROSSTALK_WEBHOOK_SECRET",
    "OTEL_EXPORTER_OTLP_ENDPOINT",
    "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
    "OTEL_TRACES_EXPORTER",
)


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail if any test is skipped")


def pytest_sessionfinish(session):
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if reporter and reporter.stats.get("skipped") and session.config.getoption("--no-skips"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


@pytest.fixture(scope="session", autouse=True)
def away_from_the_developers_keys(tmp_path_factory):
    """A developer's own keys, `.env` and `config.toml` must never reach a test, or it would call a real service."""
    with pytest.MonkeyPatch.context() as patch:
        for name in SECRETS:
            patch.delenv(name, raising=False)
        patch.chdir(tmp_path_factory.mktemp("work"))
        yield
