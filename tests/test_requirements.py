"""An install without `constraints.txt` must not accept an SDK that predates an API which Crosstalk uses."""

import tomllib
from pathlib import Path

import pytest
from packaging.requirements import Requirement

PYPROJECT_PATH = Path(__file__).parents[1] / "pyproject.toml"


@pytest.mark.parametrize(("extra", "outdated_version"), [("mcp", "1.26.0"), ("phone", "9.0.0")])
def test_extra_excludes_an_outdated_sdk(extra, outdated_version):
    extras = tomllib.loads(PYPROJECT_PATH.read_text(encoding="utf-8"))["project"]["optional-dependencies"]
    (requirement,) = map(Requirement, extras[extra])
    assert outdated_version not in requirement.specifier
