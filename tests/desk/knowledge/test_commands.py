"""The `crosstalk knowledge` commands."""

import json
from pathlib import Path

import pytest
import typer
from typer.testing import CliRunner

from crosstalk.cli import knowledge
from crosstalk.errors import BadInputError
from crosstalk.providers.local import retrieval
from crosstalk.providers.local.encoder import Encoder
from crosstalk.store.saved_answers import ANSWERS_DOCUMENT


@pytest.fixture
def run_command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("rules.txt").write_text("Parking is free for customers.")
    app = typer.Typer()
    knowledge.register_commands(app)

    def run_command(*args):
        return CliRunner().invoke(app, ["knowledge", *args, "--data", "data"], catch_exceptions=False).stdout

    return run_command


def parse_json_lines(output):
    return [json.loads(line) for line in output.splitlines()]


def test_later_start_embeds_only_the_question_and_removal_empties_the_cache(run_command, monkeypatch):
    Path("stock.csv").write_text("Name,Price\nOak stool,$40\nPine bench,$90\n")
    Path("asked.jsonl").write_text('{"question": "Is parking free?"}\n{"question": "How much is the oak stool?"}')
    run_command("add", "rules.txt", "stock.csv")
    first_output, texts, encode_texts = run_command("test", "asked.jsonl", "--json"), [], Encoder.encode_texts

    def record_texts(encoder, batch, *args):
        texts.extend(batch)
        return encode_texts(encoder, batch, *args)

    monkeypatch.setattr(Encoder, "encode_texts", record_texts)
    retrieval._encodings.clear()
    assert run_command("test", "asked.jsonl", "--json") == first_output
    assert len(texts) < 20
    assert not [text for text in texts if "customers" in text or "bench" in text.lower()]
    run_command("remove", "rules.txt")
    assert not Path("data/embedding-cache").exists()


def test_saved_customer_question_is_not_cached(run_command):
    Path("asked.jsonl").write_text('{"question": "Can I bring my dog?"}')
    run_command("add", "rules.txt")
    run_command("test", "asked.jsonl")
    cached_files = {path: path.read_bytes() for path in Path("data/embedding-cache").iterdir()}
    Path(ANSWERS_DOCUMENT).write_text("Q: Can I bring my dog?\nA: Pets are welcome.")
    run_command("add", ANSWERS_DOCUMENT)
    assert "Pets are welcome." in run_command("test", "asked.jsonl")
    assert cached_files
    assert {path: path.read_bytes() for path in Path("data/embedding-cache").iterdir()} == cached_files


def test_document_is_added_queried_and_removed(run_command):
    run_command("add", "rules.txt")
    assert [document["name"] for document in parse_json_lines(run_command("list", "--json"))] == ["rules.txt"]
    Path("asked.jsonl").write_text('{"question": "Is parking free?"}\n\n{"question": "Who founded the firm?"}\n')
    known, unknown = parse_json_lines(run_command("test", "asked.jsonl", "--json"))
    passages = [{"source": "rules.txt", "title": "", "text": "Parking is free for customers."}]
    assert known == {"question": "Is parking free?", "reply": passages[0]["text"], "found": True, "passages": passages}
    assert (unknown["found"], unknown["passages"]) == (False, passages)
    run_command("remove", "rules.txt")
    assert run_command("list", "--json") == ""
    with pytest.raises(BadInputError, match=r"no document is named rules\.txt"):
        run_command("remove", "rules.txt")


def test_invalid_files_are_reported_and_valid_files_are_added(run_command):
    Path("empty.txt").touch()
    with pytest.raises(BadInputError, match=r"missing\.txt: No such file.*; empty\.txt: it holds no text"):
        run_command("add", "missing.txt", "rules.txt", "empty.txt")
    assert len(parse_json_lines(run_command("list", "--json"))) == 1


def test_two_files_of_one_name_do_not_replace_each_other(run_command):
    with pytest.raises(BadInputError, match="have the same name"):
        run_command("add", "rules.txt", "old/rules.txt")


def test_invalid_question_is_reported_with_its_line_number(run_command):
    Path("asked.jsonl").write_text('{"question": "Hello?"}\n{"query": "Hello?"}')
    with pytest.raises(BadInputError, match="line 2: question"):
        run_command("test", "asked.jsonl")
