"""Conformance suites for providers. They need `pytest` and `pytest-asyncio`.

Subclass one under a name that starts with `Test`, and give it the provider as a fixture:

    class TestMyVoice(VoiceSuite):
        @pytest.fixture
        def voice(self):
            return MyVoice(Settings())
"""

import pytest

pytest.register_assert_rewrite(*(f"{__name__}.{kind}" for kind in ("llm", "predictor", "stt", "tts")))

from crosstalk.conformance.llm import ModelSuite  # noqa: E402
from crosstalk.conformance.predictor import PredictorSuite  # noqa: E402
from crosstalk.conformance.stt import RecogniserSuite, Sample  # noqa: E402
from crosstalk.conformance.tts import VoiceSuite  # noqa: E402

__all__ = ["ModelSuite", "PredictorSuite", "RecogniserSuite", "Sample", "VoiceSuite"]
