"""Run benchmarks and update their tables in docs/performance.md and docs/benchmarks.md.

Run: python -m benchmarks [NAME...]
Each table is delimited by `<!-- benchmark: NAME [ARGUMENTS] -->` and `<!-- end -->`.
"""

import argparse
import re
import shlex
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
DOC_PATHS = (ROOT / "docs" / "performance.md", ROOT / "docs" / "benchmarks.md")
TABLE_PATTERN = re.compile(r"(<!-- benchmark: (.+?) -->\n).*?(<!-- end -->)", re.DOTALL)


def run_benchmark(command: str) -> None:
    """Run `command`, a benchmark name with its arguments, and replace its table in `DOC_PATHS`."""
    print(f"Running benchmarks.{command}", file=sys.stderr, flush=True)
    name, *arguments = shlex.split(command)
    command_line = [sys.executable, "-X", "utf8", "-m", f"benchmarks.{name}", *arguments]
    table = subprocess.run(command_line, cwd=ROOT, stdout=subprocess.PIPE, encoding="utf-8", check=True).stdout.strip()
    print(table, end="\n\n", flush=True)
    for path in DOC_PATHS:
        document = path.read_text("utf-8")
        updated = TABLE_PATTERN.sub(lambda m: f"{m[1]}{table}\n{m[3]}" if m[2] == command else m[0], document)
        path.write_text(updated, "utf-8")


def main() -> None:
    commands = [match[2] for path in DOC_PATHS for match in TABLE_PATTERN.finditer(path.read_text("utf-8"))]
    names = sorted({command.split()[0] for command in commands})
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: all of {', '.join(names)}")
    selected = parser.parse_args().names or names
    if unknown := set(selected) - set(names):
        parser.error(f"unknown benchmark {', '.join(sorted(unknown))}; expected one of: {', '.join(names)}")
    for command in commands:
        if command.split()[0] in selected:
            run_benchmark(command)


if __name__ == "__main__":
    main()
