"""The keyless travel persona, with the real place recognizer and embedder, and a scripted LLM."""

from pathlib import Path

import pytest

from crosstalk.desk.travel.trip import parse_day_count
from crosstalk.dialog.cards import get_card_text
from tests.support.agents import TRIP_READER
from tests.support.dialog import run_turn

SIGHTS = "\n".join(f"{number}. Sight {number}" for number in range(1, 15))


@pytest.mark.parametrize(
    ("messages", "destination", "day_count"),
    [
        (["plan 3 days in new york"], "New York", 3),
        (["I'm going to rio de janeiro", "two days"], "Rio de Janeiro", 2),
        (["We have four days", "ok", "cape town"], "Cape Town", 4),
        (["kyoto", "Is Nara worth a day trip?", "Can you plan it for me?"], "Kyoto", 3),
        (["Two days in Paris", "not paris, make it lisbon", "make it five days"], "Lisbon", 5),
        (["I live in Leeds and want to see Bali for three weeks"], "Bali", 7),
    ],
)
async def test_destination_and_length_from_any_turns_make_a_card(open_agent, model, messages, destination, day_count):
    conversation = await (await open_agent(keyless=True)).start_conversation(persona="travel")
    for message in messages:
        model.script = [SIGHTS]
        turn = (await run_turn(conversation, message)).turn
    assert f"in {destination}," in model.requests[-1].history[-1].content
    assert get_card_text(turn.card).count("Day ") == day_count


@pytest.mark.parametrize("message", ["What should I eat?", "How much is a two day bus pass?", "Thanks", "I love art"])
async def test_other_messages_do_not_repeat_the_plan(message):
    trip = await TRIP_READER.read_trip(["Three days in Rome", message])
    assert (trip.destination, trip.day_count, trip.is_plan_due) == ("Rome", 3, False)


async def test_most_messages_outside_the_examples_are_read_correctly():
    lines = (Path(__file__).parents[1] / "support" / "travel_messages.tsv").read_text(encoding="utf-8").splitlines()
    misread = []
    for text, *expected in (line.split("\t") for line in lines):
        trip = await TRIP_READER.read_trip([text])
        topic = "other" if trip.last_message.kind == "other" else "travel"
        if [trip.destination or "", str(trip.day_count or ""), topic] != expected:
            misread.append(text)
    assert len(misread) <= len(lines) // 10, misread


@pytest.mark.parametrize(
    ("text", "expected"),
    [("a twelve-day tour", 12), ("3days", 3), ("a long weekend", 3), ("two whole weeks", 14), ("two days ago", None)],
)
def test_day_count_is_parsed(text, expected):
    assert parse_day_count(text) == expected
