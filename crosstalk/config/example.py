"""Print `config.example.toml`, generated from the settings classes: `python -m crosstalk.config.example`."""

import json
import textwrap
from collections.abc import Iterator
from inspect import cleandoc
from typing import Any, get_args

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from crosstalk.config import FileSettings

HEADER = """\
# Every setting, with its default. Copy this file to config.toml, then uncomment what you want to change.
# A setting with no value here is unset by default. Keys and tokens go in the environment or .env, never here.
"""


def render_example() -> str:
    """Return the text of `config.example.toml`."""
    lines: list[str] = []
    for name, section in FileSettings():
        if isinstance(section, list):
            lines += _render_table(f"# [[{name}]]", name, get_args(FileSettings.model_fields[name].annotation)[0])
        else:
            lines += _render_table(f"[{name}]", name, type(section))
    return HEADER + "".join(f"{line}\n" for line in lines)


def _render_table(heading: str, path: str, model: type[BaseModel]) -> Iterator[str]:
    yield from ("", *_render_comment(model.__doc__), heading)
    tables: list[str] = []
    for name, field in model.model_fields.items():
        default = None if field.is_required() else field.get_default(call_default_factory=True)
        if table_model := next(
            (annotation for annotation in get_args(field.annotation) if _is_table(annotation)), None
        ):
            table_path = f"{path}.{name}{'.NAME' if isinstance(default, dict) else ''}"
            table_heading = f"# [[{table_path}]]" if isinstance(default, list) else f"# [{table_path}]"
            tables += _render_table(table_heading, table_path, table_model)
        else:
            yield from (
                *_render_comment(field.description),
                f"# {name} = {_render_value(to_jsonable_python(default))}".rstrip(),
            )
    yield from tables


def _is_table(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, BaseModel)


def _render_comment(text: str | None) -> list[str]:
    return textwrap.wrap(cleandoc(text or ""), 118, initial_indent="## ", subsequent_indent="## ")


def _render_value(value: Any) -> str:
    return "" if value is None else json.dumps(value, ensure_ascii=False)


if __name__ == "__main__":
    print(render_example(), end="")
