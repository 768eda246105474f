"""The `tool` decorator, which makes a `Tool` from a typed Python function."""

import inspect
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, get_type_hints, overload

from pydantic import ConfigDict, PydanticUserError, ValidationError, create_model

from crosstalk.dialog.hooks import call_user_function
from crosstalk.dialog.tools.base import Tool, ToolContext
from crosstalk.dialog.tools.matching import build_matcher
from crosstalk.errors import BadInputError
from crosstalk.fields import FieldSchemaGenerator, build_fields
from crosstalk.personas import LocalizedText

Function = Callable[..., Any]


@overload
def tool(function: Function, /) -> Tool: ...
@overload
def tool(
    *,
    read_only: bool = False,
    deadline_s: float = 15,
    when: str | Sequence[str] = (),
    confirm: str | None = None,
    questions: Mapping[str, LocalizedText] | None = None,
    reasons: Mapping[str, LocalizedText] | None = None,
    check: Function | None = None,
) -> Callable[[Function], Tool]: ...
def tool(
    function: Function | None = None,
    /,
    *,
    read_only: bool = False,
    deadline_s: float = 15,
    when: str | Sequence[str] = (),
    confirm: str | None = None,
    questions: Mapping[str, LocalizedText] | None = None,
    reasons: Mapping[str, LocalizedText] | None = None,
    check: Function | None = None,
) -> Tool | Callable[[Function], Tool]:
    """Make a tool from a synchronous or async `function`. The model receives its name, docstring and parameters.

    A parameter of type `ToolContext` receives the session. Unless `read_only`, the tool runs only after the user agrees
    to `confirm`. `deadline_s` is its timeout. `when` holds phrases such as "is {item} available", by which the keyless
    responder selects it. `questions` and `reasons` give, by parameter name, the text that asks for a value and the
    answer to "why do you need that?".

    `check` takes any of the parameters, and runs before the confirmation. It returns None to accept them, a text to
    refuse the call, or a dict from parameter names to texts to ask for those values again.

    Raises `BadInputError` if the name or a parameter's type cannot be sent to a model, or an option names an unknown
    parameter.
    """

    def build_tool(function: Function) -> Tool:
        name = function.__name__
        if not re.fullmatch(r"[A-Za-z0-9_]{1,64}", name):
            raise BadInputError(f"the tool {name} needs a name of letters, digits and underscores")
        parameters = _read_parameters(function)
        check_names = _read_parameters(check) if check else {}
        for option, names in {"questions": questions, "reasons": reasons, "check": check_names}.items():
            if unknown := [key for key in names or () if key not in parameters]:
                raise BadInputError(f"the tool {name} has no parameter {unknown[0]}, which its {option} option names")
        base = _wrap_function(name, function, parameters, deadline_s)
        check_parameters = {key: parameters[key] for key in check_names}
        return replace(
            base,
            description=inspect.getdoc(function) or name.replace("_", " "),
            read_only=read_only,
            match=build_matcher(name, base.parameters, [when] if isinstance(when, str) else when),
            confirm=confirm,
            fields=build_fields(base.parameters),
            questions=questions or {},
            reasons=reasons or {},
            check=_wrap_function(f"{name}_check", check, check_parameters, deadline_s) if check else None,
        )

    return build_tool(function) if function else build_tool


def _read_parameters(function: Function) -> dict[str, Any]:
    """Return the type and default of each parameter of `function` that is not a `ToolContext`."""
    hints = get_type_hints(function, include_extras=True)
    return {
        name: (hints.get(name, str), ... if parameter.default is parameter.empty else parameter.default)
        for name, parameter in inspect.signature(function).parameters.items()
        if hints.get(name) is not ToolContext
    }


def _wrap_function(name: str, function: Function, parameters: dict[str, Any], deadline_s: float) -> Tool:
    """Return a read-only tool that validates its JSON arguments against `parameters`, and passes them to `function`."""
    context_names = inspect.signature(function).parameters.keys() - parameters.keys()
    try:
        arguments_model = create_model("Arguments", __config__=ConfigDict(coerce_numbers_to_str=True), **parameters)
        schema = _remove_titles(arguments_model.model_json_schema(schema_generator=FieldSchemaGenerator))
    except PydanticUserError:
        raise BadInputError(f"the tool {name} has a parameter whose type is not JSON") from None

    def find_errors(arguments: dict[str, Any]) -> dict[str, str]:
        try:
            arguments_model.model_validate(arguments)
        except ValidationError as error:
            return _describe_errors(error)
        return {}

    async def call_function(context: ToolContext, arguments: dict[str, Any]) -> Any:
        try:
            values = dict(arguments_model.model_validate(arguments))
        except ValidationError as error:
            causes = (f"{key}: {cause}" for key, cause in _describe_errors(error).items())
            raise BadInputError("; ".join(causes)) from None
        return await call_user_function(function, **values, **dict.fromkeys(context_names, context))

    return Tool(name, name, schema, call_function, True, deadline_s, is_user_defined=True, find_errors=find_errors)


def _describe_errors(error: ValidationError) -> dict[str, str]:
    return {str(detail["loc"][0]): detail["msg"] for detail in error.errors()}


def _remove_titles(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Return `schema` without titles, which only repeat the names and would be sent with every request."""
    properties = {
        name: {key: value for key, value in field.items() if key != "title"}
        for name, field in schema["properties"].items()
    }
    return {key: value for key, value in schema.items() if key != "title"} | {"properties": properties}
