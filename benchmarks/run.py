"""Runs the benchmarks on whatever device is there, and prints the manual's tables."""

import argparse
import importlib.util
import json
import os
import platform
import re
import subprocess
import sys
from pathlib import Path

import jax
from suite import ROWS

from jaxeval._io.files import atomic_write

RACE_COLUMNS = ["Work", "Peer", "First call, s", "Its time over the peer's", "Warm speed over the peer's"]
FIGURE_COLUMNS = ["Measure", "Figure"]


def measure_here(title):
    """Prints the cells of one row as JSON, on a last line of its own."""
    row = ROWS[title]
    is_possible = all(map(importlib.util.find_spec, row.needs))
    cells = row.cells() if is_possible else None
    device = jax.devices()[0].device_kind
    machine = f"{device}, {os.cpu_count()} cores, Python {platform.python_version()}, jax {jax.__version__}"
    print("\n" + json.dumps({"cells": cells, "machine": machine}))


def measure_in_new_process(python, row):
    """Each row starts with an empty device and with no compiled program, in memory or on disk."""
    settings = os.environ | {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "JAX_ENABLE_COMPILATION_CACHE": "false"}
    pin = ["taskset", "--cpu-list", str(min(os.sched_getaffinity(0)))] if row.one_core else []
    printed = subprocess.check_output([*pin, python, __file__, "--here", row.title], env=settings, text=True)
    return json.loads(printed.splitlines()[-1])


def line_of(cells):
    return "| " + " | ".join(cells) + " |"


def table_of(heading, lines):
    """Takes the lines that are known, by title."""
    rows = [row for row in ROWS.values() if row.table == heading]
    columns = FIGURE_COLUMNS if rows[0].peer is None else RACE_COLUMNS
    known = [lines[row.title] for row in rows if row.title in lines]
    return "\n".join([line_of(columns), "|---" * len(columns) + "|", *known]) + "\n"


def write(page, new_lines):
    """Replaces the first table under each heading. Rows that were not run keep their lines."""
    text = page.read_text(encoding="utf-8")
    for heading in dict.fromkeys(row.table for row in ROWS.values()):
        old = re.search(rf"^## {heading}\n(?:(?!\|).*\n)*((?:\|.*\n)+)", text, re.MULTILINE)
        lines = {match[1]: match[0] for match in re.finditer(r"^\| (.+?) \|.*", old[1], re.MULTILINE)} | new_lines
        text = text[: old.start(1)] + table_of(heading, lines) + text[old.end(1) :]
    with atomic_write(page) as file:
        file.write(text.encode())


def main(words, pythons, page):
    chosen = [row for row in ROWS.values() if not words or any(w.lower() in row.title.lower() for w in words)]
    if not chosen:
        raise SystemExit(f"No title has one of those words. The titles are: {'; '.join(ROWS)}.")
    lines, machines, failed = {}, {}, []
    for row in chosen:
        try:
            found = [measure_in_new_process(python, row) for python in pythons]
        except subprocess.CalledProcessError:
            failed.append(row.title)
            continue
        machines |= dict.fromkeys(one["machine"] for one in found)
        measured = [one["cells"] for one in found if one["cells"] is not None]
        if not measured:
            print(f"{row.title}: skipped, since it needs {' and '.join(row.needs)}", file=sys.stderr)
            continue
        by_python = [one["cells"] or ["not run"] * len(measured[0]) for one in found]
        cells = [" / ".join(filter(None, column)) for column in zip(*by_python, strict=True)]
        lines[row.title] = line_of([row.title, *([row.peer] if row.peer else []), *cells])
        print(lines[row.title], file=sys.stderr)
        if page:
            write(page, lines)
    print(" / ".join(machines))
    for heading in dict.fromkeys(ROWS[title].table for title in lines):
        print(f"\n## {heading}\n\n{table_of(heading, lines)}", end="")
    if failed:
        raise SystemExit(f"These failed: {'; '.join(failed)}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only the rows whose titles have one of these")
    parser.add_argument("--python", action="append", help="measure with this interpreter; give it once for each")
    parser.add_argument("--write", type=Path, metavar="PAGE", help="put the figures into the tables of this page")
    parser.add_argument("--here", metavar="TITLE", help="measure one row in this process, as for a profiler")
    options = parser.parse_args()
    if options.here:
        measure_here(options.here)
    else:
        main(options.words, options.python or [sys.executable], options.write)
