"""An agent whose default persona is ungrounded needs no shop."""

import json
import re

import pytest

from crosstalk import Settings, tool
from crosstalk.runtime import open_runtime
from crosstalk.store.desk_models import Shop
from tests.support.dialog import get_reply_text, read_text
from tests.support.openai import run_fake_openai
from tests.support.waiting import wait_until


@tool(read_only=True)
def list_appointments() -> list[str]:
    return []


@pytest.fixture
async def openai(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "key")
    async with run_fake_openai() as openai:
        openai.answer = lambda body: "Rest."
        yield openai


@pytest.fixture
async def clinic_settings(openai, tmp_path):
    """Return the settings of a clinic, whose data directory also holds a shop and a document."""
    directory = tmp_path / "prompts" / "clinic"
    directory.mkdir(parents=True)
    (directory / "skprompt.txt").write_text("You are the receptionist of a clinic.")
    settings = Settings(
        data=tmp_path / "data",
        dialog={"persona": "clinic", "prompts": directory.parent},
        llm={"provider": "openai", "base_url": openai.url, "model": "test"},
        knowledge={"embeddings": "openai", "embeddings_url": openai.url},
    )
    async with open_runtime(settings, speech=False) as runtime:
        await runtime.store.save_shop(Shop(name="Oak and Ash", greeting="Welcome to the shop!"))
        await runtime.knowledge.add_document("policies.md", b"# Delivery\nDelivery costs 5 dollars.")
    openai.requests.clear()
    return settings


def list_request_bodies(openai, path):
    return [request.body for request in openai.requests if request.path == path]


async def test_ungrounded_persona_gets_no_shop_wording_order_tool_or_retrieval(clinic_settings, openai):
    async with open_runtime(clinic_settings, speech=False, tools=[list_appointments]) as runtime:
        conversation = await runtime.agent.start_conversation(inquiry="order")
        greeting = await read_text(conversation.create_fixed_response("greeting", "chat"))
        assert await get_reply_text(conversation, "Can I speak to a person?") == "Rest."
        await get_reply_text(conversation, "My password is hunter2. What helps a cold?")
    bodies = list_request_bodies(openai, "/chat/completions")
    assert [entry["function"]["name"] for entry in bodies[-1]["tools"]] == ["list_appointments"]
    assert not re.search(r"(?i)\b(?:oak|shop|orders?|products?|company|staff)\b", greeting + json.dumps(bodies))
    assert list_request_bodies(openai, "/embeddings") == []


async def test_grounded_persona_loads_retrieval_on_its_first_question(clinic_settings):
    async with open_runtime(clinic_settings, speech=False) as runtime:
        trial = await runtime.answer_question("How much is delivery?")
    assert [passage.source for passage in trial.sources] == ["policies.md"]


async def test_grounded_default_persona_preloads_retrieval(clinic_settings, openai):
    clinic_settings.dialog.persona = "desk"
    async with open_runtime(clinic_settings, speech=False):
        assert list_request_bodies(openai, "/embeddings")


async def test_analysis_of_an_ungrounded_session_has_no_shop_wording(clinic_settings, openai):
    async with open_runtime(clinic_settings, speech=False) as runtime:
        conversation = await runtime.agent.start_conversation()
        await get_reply_text(conversation, "What helps a cold?")
        openai.answer = lambda body: '{"summary": "A cold.", "resolved": true}'
        await conversation.end_session()
        analysis = await wait_until(lambda: conversation.session.analysis)
    assert (analysis.summary, analysis.inquiry, analysis.resolved) == ("A cold.", "other", True)
    request_text = json.dumps(list_request_bodies(openai, "/chat/completions")[-1])
    assert not re.search(r"(?i)\b(?:order|product|company|customer)\b", request_text)
