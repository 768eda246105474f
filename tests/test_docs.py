"""What the docs show must exist: their links, settings and commands."""

import ast
import json
import re
import shlex
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from markdown_it import MarkdownIt
from typer.core import TyperCommand

from crosstalk.cli import main
from crosstalk.config import load_settings
from crosstalk.scenarios.schema import load_scenario

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def list_tokens(page):
    blocks = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    return [token for block in blocks for token in [block, *(block.children or [])]]


def list_fences(page, *languages):
    return [token.content for token in list_tokens(page) if token.type == "fence" and token.info in languages]


def list_anchors(page):
    """As GitHub makes them."""
    found = list_tokens(page)
    titles = (found[at + 1].content for at, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@each_page
def test_links_and_anchors_resolve(page):
    for token in list_tokens(page):
        link = urlsplit(token.attrGet("href") or token.attrGet("src") or "")
        if not link.scheme:
            target = page.parent / (link.path or page.name)
            assert target.exists(), link.geturl()
            assert not link.fragment or link.fragment in list_anchors(target), link.geturl()


@each_page
def test_settings_and_scenarios_load_and_json_and_python_parse(page, tmp_path):
    for text in list_fences(page, "toml"):
        file = tmp_path / "example.toml"
        if re.search(r"^(\[\[(turns|stubs)\]\]|\[?goal\b)", text, re.MULTILINE):
            needs_turn = "[[stubs]]" in text and "[[turns]]" not in text
            file.write_text(text + needs_turn * '[[turns]]\nsay = "Hi"\nreply = "Hello"', encoding="utf-8")
            load_scenario(file)
        else:
            file.write_text(text, encoding="utf-8")
            load_settings(file, tmp_path)
    for text in list_fences(page, "json"):
        json.loads(text)
    for text in list_fences(page, "python"):
        compile(text, page.name, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)


@each_page
def test_command_lines_parse(page, monkeypatch):
    monkeypatch.setattr(TyperCommand, "invoke", lambda self, context: None)
    script = "".join(list_fences(page, "sh", "console")).replace("\\\n", "")
    for line in re.findall(r"^(?:\$ )?(crosstalk [^>|&;\n]*)", script, re.MULTILINE):
        monkeypatch.setattr(sys, "argv", shlex.split(line, comments=True))
        with pytest.raises(SystemExit) as exited:
            main()
        assert not exited.value.code, line


def test_the_app_in_the_docs_is_the_example():
    documented_code = list_fences(ROOT / "docs" / "extending.md", "python")[0]
    assert (ROOT / "examples" / "own_app.py").read_text(encoding="utf-8").endswith(documented_code)
