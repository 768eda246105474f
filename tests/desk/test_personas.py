"""Persona directories, their keys, and cards."""

import json

import pytest

from crosstalk import tool
from crosstalk.config.providers import LLMSettings
from crosstalk.desk.trial import answer_trial_question
from crosstalk.dialog.cards import get_card_text
from crosstalk.errors import BadInputError
from crosstalk.personas import load_persona
from crosstalk.providers.local.llama.convert import ensure_gguf_file
from crosstalk.providers.local.llama.llm import LlamaLLM
from crosstalk.providers.local.llama.sizing import SMALL_MODEL
from tests.support.dialog import FakeRetriever, get_reply_text, read_text, run_turn

CARD = {"type": "AdaptiveCard", "version": "1.4", "body": [{"type": "TextBlock", "text": "Rome"}]}
EXAMPLE = '{"type": "AdaptiveCard", "body": [{"text": "${title}", "style": {"a": {"b": 1}}}]}'
PROMPT = f"Plan trips. Give the plan as JSON like this:\n{EXAMPLE}\n\n{{{{$history}}}}\nHuman: {{{{$input}}}}\nAI:\n"
COMPLETION = {
    "max_tokens": 1000,
    "temperature": 0.9,
    "top_p": 0.0,
    "presence_penalty": 0.6,
    "frequency_penalty": 0.0,
    "stop_sequences": ["Human:", "AI:"],
}
CONFIG = {"schema": 1, "description": "Plans trips", "type": "completion", "completion": COMPLETION}


def write_persona(root, config=CONFIG, prompt=PROMPT, encoding="utf-8"):
    directory = root / "prompts" / "mine"
    directory.mkdir(parents=True)
    (directory / "skprompt.txt").write_text(prompt, encoding, newline="\r\n")
    (directory / "config.json").write_text(config if isinstance(config, str) else json.dumps(config), encoding)
    return directory


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_teams_ai_prompt_directory_loads_unchanged(tmp_path, encoding):
    persona = load_persona(write_persona(tmp_path, encoding=encoding))
    assert persona.instructions == f"Plan trips. Give the plan as JSON like this:\n{EXAMPLE}"
    assert persona.completion.model_dump() == COMPLETION
    assert not persona.grounded


@pytest.mark.parametrize(
    ("config", "cause"),
    [("{", "config.json: Invalid JSON"), ({"completion": {"temperature": 9}}, "completion.temperature")],
)
def test_invalid_config_error_names_the_cause(tmp_path, config, cause):
    with pytest.raises(BadInputError, match=cause):
        load_persona(write_persona(tmp_path, config))


async def test_json_card_is_removed_from_the_text_stream(open_agent, model, tmp_path):
    agent = await open_agent(dialog={"prompts": write_persona(tmp_path).parent, "persona": "mine"})
    assert list(agent.personas) == ["mine", "desk", "talk", "travel"]
    model.script = [f"Here it is:\n```json\n{json.dumps(CARD)}\n```"]
    turn = (await run_turn(await agent.start_conversation(), "Plan {{$history}}")).turn
    assert (turn.text, turn.card) == ("Here it is:", CARD)
    request = model.requests[0]
    assert (request.sampling, request.history[-1].content, request.passages) == (COMPLETION, "Plan {{$history}}", ())


async def test_persona_sets_its_greeting_and_tools(open_agent, model, tmp_path):
    tools = [tool(ring_bell), tool(open_door)]
    directory = write_persona(tmp_path, {"greeting": "Ahoy!", "tools": ["ring_bell"]})
    conversation = await (await open_agent(*tools, dialog={"prompts": directory.parent})).start_conversation(
        persona="mine"
    )
    assert await read_text(conversation.create_fixed_response("greeting", "chat")) == "Ahoy!"
    await run_turn(conversation, "Hello")
    assert [selected.name for selected in model.requests[0].tools] == ["ring_bell"]
    with pytest.raises(BadInputError, match="names the tool ring_bell"):
        await open_agent(dialog={"prompts": directory.parent})


def ring_bell(): ...
def open_door(): ...


@pytest.mark.parametrize(
    ("plan", "lines"),
    [
        (
            "**Two days in Rome**\n\n### Day 1: Ruins\n- Forum\n- Colosseum\n\nDay 2: Art\n1. Vatican\n\nEnjoy!",
            ["Two days in Rome", "Day 1: Ruins", "Forum", "Colosseum", "Day 2: Art", "Vatican"],
        ),
        ("京都の旅\n1日目：東山\n・清水寺\n\nEnjoy!", ["京都の旅", "1日目：東山", "清水寺"]),
    ],
)
async def test_itinerary_becomes_a_card_that_stays_in_the_history(open_agent, model, plan, lines):
    conversation = await (await open_agent()).start_conversation(persona="travel")
    model.script = [plan]
    turn = (await run_turn(conversation, "Plan it")).turn
    assert (turn.card["version"], get_card_text(turn.card).splitlines(), turn.text) == ("1.4", lines, "Enjoy!")
    assert (await run_turn(conversation, "Thanks")).turn.card is None
    assert lines[-1] in model.requests[-1].history[-2].content


async def test_keyless_itinerary_distributes_activities_over_days(open_agent, model):
    conversation = await (await open_agent(keyless=True)).start_conversation(persona="travel")
    assert "Where are you going?" in await get_reply_text(conversation, "Please plan two days")
    model.script = ["Sure:\n1. Forum: old.\n2. **Pantheon** - round\n3. Forum\n4. Vatican.\n5. Trevi\n6. Ostia"]
    card = (await run_turn(conversation, "Rome")).turn.card
    assert get_card_text(card).splitlines()[1:] == ["Day 1", "Forum", "Pantheon", "Day 2", "Vatican", "Trevi"]
    assert "in Rome" in model.requests[0].history[-1].content


@pytest.mark.parametrize(
    ("text", "answered"),
    [
        ("Tell me about Kyoto", True),
        ("What should I eat?", True),
        ("I like old books", True),
        ("Write a sorting function in Python", False),
        ("What is 17 times 4?", False),
        ("Who is the president of France?", False),
    ],
)
async def test_keyless_topic_filter_declines_other_topics(open_agent, text, answered):
    conversation = await (await open_agent(keyless=True)).start_conversation(persona="travel")
    assert (await get_reply_text(conversation, text) == "Very well.") is answered


async def test_only_an_ungrounded_persona_uses_the_local_llm(open_agent, model):
    agent = await open_agent(keyless=True)
    assert "don't know" in await get_reply_text(await agent.start_conversation(), "Why is the sky blue?")
    assert model.requests == []
    assert await get_reply_text(await agent.start_conversation(persona="talk"), "Why is the sky blue?") == "Very well."


async def test_trial_question_uses_a_grounded_persona_and_stores_nothing(open_agent, store):
    agent = await open_agent(keyless=True, dialog={"persona": "talk"})
    hit, miss = [await answer_trial_question(agent, FakeRetriever(), text) for text in ("What is delivery?", "Boats?")]
    assert (hit.reply, hit.found, miss.found, len(miss.passages)) == ("Delivery costs 5 dollars.", True, False, 2)
    assert (await store.list_sessions()).total == (await store.list_notes()).total == 0


async def test_japanese_and_identity_questions_bypass_the_local_llm(open_agent, model):
    model.english_only = LlamaLLM(ensure_gguf_file(SMALL_MODEL), 512, LLMSettings()).english_only
    conversation = await (await open_agent(keyless=True)).start_conversation(persona="talk")
    assert "automated" in await get_reply_text(conversation, "Are you a real person?")
    assert "英語のみ" in await get_reply_text(conversation, "今日は寒いですね")
    assert model.requests == []
