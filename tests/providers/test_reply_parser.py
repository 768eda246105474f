"""Thoughts and tool calls in a model's text, whole and at every split into chunks."""

import json

import pytest

from crosstalk.dialog.tools.base import Tool
from crosstalk.providers.reply_parser import ReplyParser

SCHEMA = {"properties": {"number": {"type": "string"}, "count": {"type": "integer"}}}
TOOLS = [Tool("find_order", "", SCHEMA, run=None), Tool("stock", "", {}, run=None)]
ARGUMENTS = '{"number": "51", "count": 2}'
CALL = f'{{"name": "find_order", "arguments": {ARGUMENTS}}}'
EXPECTED_CALL = ("find_order", {"number": "51", "count": 2})


def parse_chunks(chunks, *, awaits_closing_tag=False):
    parser = ReplyParser(TOOLS)
    if awaits_closing_tag:
        parser.await_closing_tag()
    text = "".join(map(parser.add_text, chunks))
    rest, calls = parser.finish_reply()
    return (text + rest).strip(), [(name, json.loads(arguments)) for name, arguments in calls]


def list_splits(text):
    return [list(text), *([text[:index], text[index:]] for index in range(len(text)))]


@pytest.mark.parametrize("awaits_closing_tag", [False, True])
@pytest.mark.parametrize(
    "thoughts",
    [
        "<think>\nA bluff?\n</think>\n\n",
        "\n<think></think>",
        "<THINKING>A bluff?</THINKING>",
        "<thought>A bluff?</thought>",
        "<reasoning>A bluff?</reasoning>",
        "<think><reasoning>A bluff?</reasoning> Maybe.</think>",
        "<think>One.</think><think>Two.</think>",
        f"<think>I could write <tool_call>{CALL}</tool_call></think>",
        "<seed:think>A bluff?</seed:think>",
        "[THINK]A bluff?[/THINK]",
        "◁think▷A bluff?◁/think▷",
        "<|START_THINKING|>A bluff?<|END_THINKING|><|START_RESPONSE|>",
        "<|begin_of_thought|>A bluff?<|end_of_thought|>",
        "<|channel>thought\nA bluff?<channel|>",
        "<think>A bluff?</think><answer>",
        "<|channel|>analysis<|message|>A bluff?<|end|><|start|>assistant<|channel|>final<|message|>",
        "<|channel|>final<|message|>",
        "analysisA bluff?assistantfinal",
        "</think>\n",
    ],
)
def test_thoughts_are_removed(thoughts, awaits_closing_tag):
    for chunks in list_splits(f"{thoughts}We open at nine.<|return|>"):
        assert parse_chunks(chunks, awaits_closing_tag=awaits_closing_tag) == ("We open at nine.", []), chunks


@pytest.mark.parametrize("closing", ["</think>", "<|end|><|start|>assistant<|channel|>final<|message|>"])
def test_thoughts_without_opening_tag_are_removed_if_expected(closing):
    for chunks in list_splits(f"A bluff? {CALL}\n{closing}\n\nWe open at nine."):
        assert parse_chunks(chunks, awaits_closing_tag=True) == ("We open at nine.", [])


def test_unclosed_thoughts_are_removed():
    assert parse_chunks(["Yes. <think>A bluff"]) == ("Yes.", [])


@pytest.mark.parametrize("preamble", ["", "One moment. "])
@pytest.mark.parametrize(
    "syntax",
    [
        f"<tool_call>\n{CALL}\n</tool_call>",
        f'<tool_call>{CALL}</tool_call><tool_response>{{"name": "stock"}}</tool_response>It has shipped.',
        f"<tool_call>{CALL}",
        f"<TOOLCALL>[{CALL}]</TOOLCALL>",
        f"<|tool_call|>[{CALL}]",
        f"[TOOL_CALLS] [{CALL}]",
        f"[TOOL_CALLS]find_order[ARGS]{ARGUMENTS}",
        f"[TOOL_CALLS]find_order[CALL_ID]a1b2c3d4e[ARGS]{ARGUMENTS}",
        f"[TOOL_CALLS]find_order{ARGUMENTS}",
        f"<function=find_order>{ARGUMENTS}</function>",
        f'<|python_tag|>{{"type": "function", "name": "find_order", "parameters": {ARGUMENTS}}}<|eom_id|>',
        '<|python_tag|>find_order.call(number="51", count=2)',
        "<tool_call>\n<function=find_order>\n<parameter=number>\n51\n</parameter>\n<parameter=count>\n2\n</parameter>",
        "<tool_call>find_order\n<arg_key>number</arg_key>\n<arg_value>51</arg_value><arg_key>count</arg_key>"
        "<arg_value>2</arg_value></tool_call>",
        '<minimax:tool_call><invoke name="find_order"><parameter name="number">51</parameter>'
        '<parameter name="count">2</parameter></invoke>',
        '<|tool_call>call:find_order{number:<|"|>51<|"|>,count:2}<tool_call|>',
        f"<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>find_order\n```json\n{ARGUMENTS}\n```",
        f"<|tool_calls_section_begin|><|tool_call_begin|>functions.find_order:0<|tool_call_argument_begin|>{ARGUMENTS}",
        "<|channel|>analysis<|message|>Look.<|end|><|start|>assistant<|channel|>commentary to=functions.find_order "
        f"<|constrain|>json<|message|>{ARGUMENTS}<|call|>",
        f"<|start|>assistant to=functions.find_order<|channel|>commentary json<|message|>{ARGUMENTS}",
        CALL,
        f"[{CALL}]",
        f"functools[{CALL}]",
        f"```json\n{CALL}\n```",
        f"```xml\n<tool_call>{CALL}</tool_call>\n```",
        f'{{"arguments": {ARGUMENTS}, "name": "find_order"}}',
        json.dumps({"tool_calls": [{"type": "function", "function": {"name": "find_order", "arguments": ARGUMENTS}}]}),
        f'{{"find_order": {ARGUMENTS}}}',
        CALL.replace('"', "'"),
        '[find_order(number="51", count=2)]',
        f"find_order({ARGUMENTS})",
        '```tool_code\nprint(default_api.find_order(number="51", count=2))\n```',
    ],
)
def test_call_in_text_is_run_and_never_shown(syntax, preamble):
    for chunks in list_splits(preamble + syntax):
        assert parse_chunks(chunks) == (preamble.strip(), [EXPECTED_CALL]), chunks


@pytest.mark.parametrize(
    "syntax",
    [
        f'<tool_call>{CALL}</tool_call>\n<tool_call>{{"name": "stock"}}</tool_call>',
        f"<function=find_order>{ARGUMENTS}</function><function=stock></function>",
        f'{CALL}; {{"name": "stock", "parameters": {{}}}}',
        '[find_order(number="51", count=2), stock()]',
    ],
)
def test_parallel_calls_in_text_are_all_read(syntax):
    assert parse_chunks([syntax]) == ("", [EXPECTED_CALL, ("stock", {})])


@pytest.mark.parametrize("syntax", ["<tool_call>???", CALL[:-9], f"<tool_call>{CALL[:-9]}", 'find_order(number="5'])
def test_unreadable_call_is_not_shown_and_has_invalid_arguments(syntax):
    parser = ReplyParser(TOOLS)
    assert parser.add_text(syntax) == ""
    text, [(name, arguments)] = parser.finish_reply()
    assert text == ""
    assert name == "unknown" or not arguments.startswith("{") or not arguments.endswith("}")


def test_call_is_dropped_if_no_tool_was_offered():
    parser = ReplyParser()
    assert (parser.add_text(f"Hello.{CALL}"), parser.finish_reply()) == ("Hello.", ("", []))


def test_marker_that_the_token_limit_cut_is_dropped():
    parser = ReplyParser(TOOLS)
    assert (parser.add_text("Yes.<tool_ca"), parser.finish_reply(is_truncated=True)) == ("Yes.", ("", []))


@pytest.mark.parametrize(
    "text",
    [
        "I think it is in stock (four left), and the analysis agrees. [done]",
        "Under <5 kg, 3 < 4 > 2, <b>bold</b>, <help@example.com>, {size} and [1] cost a",
        "ご注文は明日届きます。「はい」",
        '{"summary": "Asked for \\"name\\": \\"stock\\".", "resolved": true}',
        '```json\n{"type": "AdaptiveCard", "body": [{"name": "Rome"}]}\n```',
        'Use {"broken: and go on',
    ],
)
def test_ordinary_text_is_unchanged(text):
    for chunks in list_splits(text):
        assert parse_chunks(chunks) == (text, [])


def test_ordinary_tokens_are_not_delayed():
    parser = ReplyParser(TOOLS)
    for token in ["We", " have", " a", " lamp", " sofa", ",", " under", " 5", " kg", ".", "\n", "明日", "。"]:
        assert parser.add_text(token) == token
