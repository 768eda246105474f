"""Request validation that rejects, by name, any input that the route would ignore."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import get_origin

from fastapi import HTTPException, Request
from fastapi.dependencies.models import Dependant
from fastapi.exceptions import RequestValidationError
from fastapi.params import Form
from pydantic import BaseModel, ConfigDict

_MAX_QUOTED_LENGTH = 80


class RequestBody(BaseModel):
    """The base of every JSON body and of the objects nested in one."""

    model_config = ConfigDict(extra="forbid", str_strip_whitespace=True)


async def reject_unknown_input(request: Request, route: Dependant) -> None:
    """Check the query and the form of `request`. `RequestBody` checks a JSON body."""
    dependants = list(_walk_dependants(route))
    query_names = [field.alias for dependant in dependants for field in dependant.query_params]
    _check_names("query parameter", (name for name, _ in request.query_params.multi_items()), query_names)
    fields = [field for dependant in dependants for field in dependant.body_params]
    if any(isinstance(field.field_info, Form) for field in fields):
        actual_names = (name for name, _ in (await request.form()).multi_items())
        repeatable = [field.alias for field in fields if get_origin(field.field_info.annotation) is list]
        _check_names("form field", actual_names, [field.alias for field in fields], repeatable)
    elif not fields and (body := (await request.body()).strip()) not in (b"", b"{}", b"null"):
        excerpt = body[:_MAX_QUOTED_LENGTH].decode(errors="replace")
        raise HTTPException(422, f"This route takes no body, but got {excerpt!r}.")


def describe_validation_error(error: RequestValidationError) -> str:
    """Describe one error. An unknown field has priority, because a misspelled field is also reported as missing."""
    detail = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")
    if detail["type"] == "json_invalid":
        return "The request is not valid JSON."
    path = [str(part + 1 if isinstance(part, int) else part) for part in detail["loc"][1:] or detail["loc"]]
    if detail["type"] == "extra_forbidden":
        parent = f" in {' '.join(path[:-1])}" if path[:-1] else ""
        return f"Unknown field {path[-1][:_MAX_QUOTED_LENGTH]!r}{parent}."
    return f"{' '.join(path).replace('_', ' ')}: {detail['msg'].removeprefix('Value error, ')}"


def _walk_dependants(dependant: Dependant) -> Iterator[Dependant]:
    yield dependant
    for dependency in dependant.dependencies:
        yield from _walk_dependants(dependency)


def _check_names(
    kind: str, actual_names: Iterable[str], expected: Sequence[str], repeatable: Sequence[str] = ()
) -> None:
    for name, count in Counter(actual_names).items():
        if name not in expected:
            hint = f"expected one of: {', '.join(expected)}" if expected else "this route takes none"
            raise HTTPException(422, f"Unknown {kind} {name[:_MAX_QUOTED_LENGTH]!r}; {hint}.")
        if count > 1 and name not in repeatable:
            raise HTTPException(422, f"The {kind} {name!r} was given {count} times; send one in each request.")
