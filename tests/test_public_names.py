"""Names that users depend on, many of which derive from Python identifiers, survive a rename.

`public_names.json` lists them. A release may add names; removing one breaks users' programs.
"""

import dataclasses
import inspect
import json
import pkgutil
from importlib import import_module
from pathlib import Path

import httpx
import pytest
import typer
from fastapi.openapi.utils import get_openapi
from prometheus_client.parser import text_string_to_metric_families
from pydantic import BaseModel

from crosstalk.cli import COMMANDS
from crosstalk.config import Settings
from crosstalk.config.webhooks import WebhookSettings
from crosstalk.server.admin import load_admin_token
from crosstalk.server.app import create_app
from tests.support.hosted import start_hosted_server

EXPECTED = json.loads(Path(__file__).with_name("public_names.json").read_text(encoding="utf-8"))


def assert_names_exist(actual, expected):
    """Assert that each key of `expected` maps, in `actual`, to at least the same space-separated names."""
    missing = {key: set(names.split()) - set(actual[key]) for key, names in expected.items()}
    assert {key: names for key, names in missing.items() if names} == {}


def list_flags():
    app = typer.Typer()
    for name in COMMANDS:
        import_module(f"crosstalk.cli.{name}").register_commands(app)

    def walk_commands(command, path):
        for name, subcommand in getattr(command, "commands", {}).items():
            yield from walk_commands(subcommand, [*path, name])
        yield " ".join(path), [flag for parameter in command.params for flag in parameter.opts if flag[0] == "-"]

    return dict(walk_commands(typer.main.get_command(app), []))


def list_settings():
    tables = {name: field.annotation for name, field in Settings.model_fields.items() if name != "data"}
    tables["webhooks"] = WebhookSettings
    return {name: list(table.model_fields) for name, table in tables.items()}


def list_route_parameters():
    paths = get_openapi(title="Crosstalk", version="0", routes=create_app(Settings()).routes)["paths"]
    return {
        f"{method.upper()} {'/'.join('ID' if part.startswith('{') else part for part in path.split('/'))}": [
            parameter["name"] for parameter in operation.get("parameters", ()) if parameter["in"] == "query"
        ]
        for path, operations in paths.items()
        for method, operation in operations.items()
    }


def list_members(dotted_name):
    """Return the parameters of a function, or the public fields and attributes of a class or module."""
    value = pkgutil.resolve_name(dotted_name)
    if inspect.isfunction(value):
        return list(inspect.signature(value).parameters)
    if inspect.ismodule(value):
        return value.__all__
    if issubclass(value, BaseModel):
        return list(value.model_fields)
    field_names = [field.name for field in dataclasses.fields(value)] if dataclasses.is_dataclass(value) else []
    return [name for name in {*field_names, *vars(value), *inspect.get_annotations(value)} if name[0] != "_"]


def test_commands_keep_their_flags():
    assert_names_exist(list_flags(), EXPECTED["flags"])


def test_settings_keep_their_keys():
    assert_names_exist(list_settings(), EXPECTED["settings"])


def test_routes_keep_their_paths_and_query_parameters():
    assert_names_exist(list_route_parameters(), EXPECTED["routes"])


@pytest.mark.parametrize("dotted_name", EXPECTED["python"])
def test_python_api_keeps_its_members(dotted_name):
    assert set(EXPECTED["python"][dotted_name].split()) <= set(list_members(dotted_name))


async def test_a_call_keeps_its_message_fields_floor_states_and_metric_labels(tmp_path):
    async with start_hosted_server(tmp_path) as server, httpx.AsyncClient(trust_env=False) as client:
        server.openai.answer = lambda body: "We are open from nine until five on every day of the week."
        async with server.open_session(predictions=True) as caller:
            await caller.receive_reply()
            caller.queue_speech("when are you open")
            await caller.wait_for_word("nine")
            caller.queue_speech("wait what about holidays")
            await caller.expect_message("reply", interrupted=True)
            await caller.receive_reply()
            await caller.send("end")
            await caller.expect_message("ended")
        headers = {"Authorization": f"Bearer {load_admin_token(server.app.state.runtime.settings)}"}
        exposition = (await client.get(f"{server.url}/metrics", headers=headers)).text

    fields = {}
    for message in caller.messages:
        fields.setdefault(message["type"], set()).update(message)
    assert_names_exist(fields, EXPECTED["messages"])
    states = {message["state"] for message in caller.messages if message["type"] == "floor"}
    assert states == {"listening", "thinking", "speaking", "yielding"}
    labels = {
        family.name: {f"{name}={value}" for sample in family.samples for name, value in sample.labels.items()}
        for family in text_string_to_metric_families(exposition)
    }
    assert_names_exist(labels, EXPECTED["metrics"])
