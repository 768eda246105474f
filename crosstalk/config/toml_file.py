"""The loading of a TOML file that a user has written."""

import tomllib
from pathlib import Path

from pydantic import BaseModel, ValidationError

from crosstalk.errors import BadInputError
from crosstalk.text.encoding import decode_text

_MAX_FILE_BYTES = 5_000_000


def load_toml_model[M: BaseModel](file: Path, model: type[M]) -> M:
    """Return the contents of `file` as a `model`. Raises `BadInputError`, naming the file and the invalid key."""
    try:
        with file.open("rb") as stream:
            content = stream.read(_MAX_FILE_BYTES + 1)
        if len(content) > _MAX_FILE_BYTES:
            raise BadInputError(f"{file}: larger than {_MAX_FILE_BYTES // 10**6} MB")
        if (text := decode_text(content)) is None:
            raise BadInputError(f"{file}: not a text file")
        return model.model_validate(tomllib.loads(text.replace("\r\n", "\n").replace("\r", "\n")))
    except OSError as error:
        raise BadInputError(f"{file}: {error.strerror}") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInputError(f"{file}: not valid TOML: {error}") from None
    except ValidationError as error:
        first_error = error.errors()[0]
        parts = str(file), _format_location(first_error["loc"]), first_error["msg"].removeprefix("Value error, ")
        raise BadInputError(": ".join(filter(None, parts))) from None
    except RecursionError, ValueError:
        raise BadInputError(f"{file}: not valid TOML: it is nested too deeply, or a number is too long") from None


def _format_location(location: tuple[int | str, ...]) -> str:
    """Return the dotted key. The name of a union's member, such as "constrained-str", is not a key of the file."""
    return ".".join(str(part) for part in location if not (isinstance(part, str) and {"[", "-"} & set(part)))
