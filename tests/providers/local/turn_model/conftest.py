import pytest

from crosstalk.config import Settings
from crosstalk.providers.local.turn_model.predictor import load_predictor


@pytest.fixture
def predictor():
    return load_predictor(Settings())
