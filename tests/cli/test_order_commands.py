"""`crosstalk orders`, on both stores."""

import json
import subprocess
import sys

import pytest

from tests.desk.orders.test_importer import CANONICAL_CSV
from tests.support.mongo import MONGO_SKIP_REASON, Mongod
from tests.support.server import build_environment


@pytest.fixture
def run_orders_command(tmp_path):
    def run_command(*arguments):
        command = [sys.executable, "-m", "crosstalk", "orders", *arguments, "--data", "data"]
        return subprocess.run(
            command, cwd=tmp_path, env=build_environment(PYTHONUTF8="1"), capture_output=True, encoding="utf-8"
        )

    (tmp_path / "orders.csv").write_text(CANONICAL_CSV, encoding="utf-8")
    return run_command


def test_orders_are_previewed_imported_listed_and_exported(run_orders_command):
    assert "Orders to add: 2" in run_orders_command("import", "orders.csv", "--preview", "--map", "name=name").stdout
    assert json.loads(run_orders_command("import", "orders.csv", "--json").stdout) == {"added": 2, "updated": 0}
    assert [json.loads(row)["total"] for row in run_orders_command("list", "--json").stdout.splitlines()] == [
        "40.00",
        "1299.80",
    ]
    assert len(run_orders_command("export").stdout.splitlines()) == 4


def test_missing_file_prints_one_error_line(run_orders_command):
    process = run_orders_command("import", "absent.csv")
    assert process.returncode
    assert len(process.stderr.splitlines()) == 1
    assert "absent.csv" in process.stderr


@pytest.mark.skipif(bool(MONGO_SKIP_REASON), reason=MONGO_SKIP_REASON or "")
def test_mongodb_import_updates_orders_and_search_finds_them(run_orders_command, tmp_path):
    with Mongod(tmp_path / "mongod") as mongod:
        (tmp_path / "config.toml").write_text(f'[store]\nurl = "{mongod.get_url()}"')
        run_orders_command("import", "orders.csv")
        assert "Updated: 2" in run_orders_command("import", "orders.csv").stdout
        assert run_orders_command("list", "--search", "garcia").stdout.split()[:4] == [
            "0042",
            "For-Delivery",
            "2027-02-03",
            "$40.00",
        ]
