"""The loading of scenario files, and the comparison of expected with actual values."""

from datetime import UTC, date, datetime, time

import pytest

from crosstalk.errors import BadInputError
from crosstalk.scenarios.matching import contains_text, has_arguments
from crosstalk.scenarios.schema import find_scenario_files, load_scenario, split_at_pauses

TURN = '[[turns]]\nsay = "Hello"\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "a scenario needs [[turns]]"),
        ("[[turns]\n", "not valid TOML"),
        ('[[turns]]\nreply = "Hi"', "turns.0.say: Field required"),
        (TURN + 'replies = "Hi"', "unknown setting 'replies': did you mean reply?"),
        (TURN + 'reply = ""', "turns.0.reply.0: String should have at least 1 character"),
        (TURN + "message.phone = '1'", "unknown setting 'phone'"),
        (TURN + "interrupt_after = -1", "turns.0.interrupt_after: Input should be greater than or equal to 0"),
        ('[[turns]]\nsay = "a [pause long] b"', "a pause is written as [pause 0.8]"),
        ('[[turns]]\nsay = "[pause 1]"', "expected some words"),
        ('[[stubs]]\ntool = "a"\nresult = 1\nerror = "b"\n' + TURN, "give only one of"),
        ("now = 1066-10-14\n" + TURN, "expected a year"),
        ("#" * 6_000_000, "larger than 5 MB"),
    ],
    ids=lambda value: value[:30],
)
def test_invalid_file_is_refused_with_its_name_and_the_cause(write_scenario, text, cause):
    path = write_scenario(text)
    with pytest.raises(BadInputError) as error:
        load_scenario(path)
    assert str(error.value).startswith(f"{path}: ")
    assert cause in str(error.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp932"])
def test_file_from_a_windows_editor_loads_like_a_clean_one(tmp_path, encoding):
    path = tmp_path / "送料.toml"
    path.write_bytes('[[Turns]]\r\nSay = "送料はいくらですか？"\r\nnot-called = "book"\r\n'.encode(encoding))
    scenario = load_scenario(path)
    assert (scenario.name, scenario.turns[0].say) == ("送料", "送料はいくらですか？")
    assert scenario.turns[0].not_called == ["book"]


def test_directory_stands_for_the_scenarios_under_it(tmp_path):
    (tmp_path / "calls").mkdir()
    with pytest.raises(BadInputError, match=r"no \.toml file"):
        find_scenario_files([tmp_path])
    for name in ("b.TOML", "calls/a.toml", "._b.toml", "notes.txt"):
        (tmp_path / name).touch()
    assert find_scenario_files([tmp_path, tmp_path / "b.TOML"]) == [tmp_path / "b.TOML", tmp_path / "calls/a.toml"]


def test_pauses_split_a_turn():
    assert split_at_pauses("415 [pause 0.8] 555 [Pause 2s] [card]") == ["415", 0.8, "555", 2.0, "[card]"]


@pytest.mark.parametrize(
    ("reply", "expected", "is_contained"),
    [
        ("It’s **booked**.\nThank you.", "it's booked. thank", True),
        ("It costs $899.", "$899", True),
        ("It costs $899.", "$89", False),
        ("It costs $1,899.", "899", False),
        ("It costs $8.99.", "$8", False),
        ("送料は、 ３９ドルです。", "送料は、39ドル", True),
        ("It is notable.", "no table", False),
    ],
)
def test_reply_matching_ignores_typography_but_not_digits(reply, expected, is_contained):
    assert contains_text(reply, expected) is is_contained


@pytest.mark.parametrize(
    ("actual", "expected", "is_equal"),
    [
        ("Robin Lee", "robin lee", True),
        ("Robin Lee", "Robin", False),
        ("19.90", 19.9, True),
        (2, "2", True),
        (1, True, False),
        (True, 1, False),
        ("0143", "143", False),
        ("1990-03-05", date(1990, 3, 5), True),
        ("14:00:00", "14:00", True),
        ("14:00:00", time(2), False),
        ("2027-01-12T14:00:00-05:00", datetime(2027, 1, 12, 14), True),
        ("2027-01-12T14:00:00-05:00", "2027-01-12 14:00", True),
        ("2027-01-12T14:00:00-05:00", datetime(2027, 1, 12, 14, tzinfo=UTC), False),
        ([{"code": "A", "count": 2}], [{"code": "a"}], True),
        (["a", "b"], ["a"], False),
        (None, date(1990, 3, 5), False),
    ],
)
def test_arguments_are_compared_by_value(actual, expected, is_equal):
    assert has_arguments({"value": actual, "other": 1}, {"value": expected}) is is_equal
