"""Locates the shipped pages and assets, and the user's modules that the settings name."""

import sys
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

_PACKAGE = Path(__file__).parent
# The directories are inside the package in a wheel, and beside it in a clone.
_ROOT = _PACKAGE if (_PACKAGE / "web").is_dir() else _PACKAGE.parent

WEB = _ROOT / "web"
ASSETS = _ROOT / "assets"


def add_module_directories(*directories: Path) -> None:
    """Append `directories` to `sys.path`, so that the user's modules are found in them."""
    for directory in map(str, directories):
        if directory not in sys.path:
            sys.path.append(directory)


def import_user_object(name: str) -> Any:
    """Return the object that `name`, "module" or "module:attribute", refers to.

    The working directory is added to `sys.path`, because an installed command does not search it.
    """
    add_module_directories(Path.cwd())
    return resolve_name(name if ":" in name else f"{name}:")
