import pytest

from crosstalk.config import Settings
from crosstalk.providers.local.stt.provider import load_local_stt


@pytest.fixture(scope="session")
def recogniser():
    return load_local_stt(Settings())
