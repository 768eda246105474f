"""`crosstalk test` and `crosstalk.ScenarioRunner`, with the keyless agent."""

import json
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import crosstalk
from crosstalk.cli import main

PASSING = '[[turns]]\nsay = "Where is my order 4827-1593-60?"\nreply = "out for delivery"'
FAILING = 'name = "<Refund> [red]\\u001b"\n[[turns]]\nsay = "Where is my order?\\u0000"\nreply = "a & b"'
JUDGED = 'goal = "Buy a sofa."'


@pytest.fixture
def run_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["crosstalk", "test", *map(str, arguments), "--data", "data"])
        with pytest.raises(SystemExit) as exit_info:
            main()
        return exit_info.value.code or 0, *capsys.readouterr()

    return run_command


def test_failure_prints_a_diff_and_a_table_and_writes_junit(run_command, write_scenario):
    files = [write_scenario(text) for text in (PASSING, FAILING, JUDGED)]
    exit_code, stdout, _ = run_command(*files, "--sample", "--junit", "reports/junit.xml")
    assert exit_code == 1
    assert '\n- reply: contains "a & b"\n+ reply: "' in stdout
    assert "goal and judge need a hosted LLM" in stdout
    rows = [line.split()[:-3] for line in stdout.splitlines()[-4:-1]]
    assert rows == [["scenario-1", "passed"], ["<Refund>", "[red]\\x1b", "failed"], ["scenario-3", "error"]]
    suite = ElementTree.parse("reports/junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert [case[0].tag for case in suite] == ["system-out", "failure", "error"]
    assert not Path("data").exists()


def test_json_output_is_one_object_for_each_scenario(run_command, write_scenario):
    exit_code, stdout, _ = run_command(write_scenario(PASSING.replace("out for delivery", "can't find")), "--json")
    (result,) = map(json.loads, stdout.splitlines())
    assert (exit_code, result["passed"], result["turns"][0]["calls"][0]["name"]) == (0, True, "look_up_order")


def test_invalid_input_is_one_line_and_overwrites_nothing(run_command, write_scenario):
    file = write_scenario(PASSING)
    assert run_command(file, "absent.toml") == (1, "", "crosstalk: absent.toml: No such file or directory\n")
    exit_code, _, stderr = run_command("--junit", file, file)
    assert (exit_code, len(stderr.splitlines()), file.read_text()) == (1, 1, PASSING)


def test_runner_raises_the_diff_as_an_assertion_error(tmp_path, write_scenario):
    @crosstalk.tool(read_only=True, when="is {item} in stock")
    def check_stock(item: str) -> str:
        return "We have 4."

    text = '[[turns]]\nsay = "Is the lamp in stock?"\ncalled.check_stock.item = "lamp"'
    with crosstalk.ScenarioRunner(crosstalk.load_settings(data=tmp_path), tools=[check_stock]) as runner:
        assert runner.assert_passes(write_scenario(text)).turns[0].reply == "We have 4."
        with pytest.raises(AssertionError, match=r'\+ called: check_stock\(item="lamp"\)'):
            runner.assert_passes(write_scenario(text.replace('"lamp"', '"sofa"')))
