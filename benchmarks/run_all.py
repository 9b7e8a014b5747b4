"""Runs every benchmark on whatever device is there, and writes the figures with the hardware and versions as JSON.

Usage: python benchmarks/run_all.py [figures.json]. Peers that are not installed are skipped.
"""

import importlib.metadata
import json
import os
import platform
import subprocess
import sys
import tempfile
import time
from pathlib import Path

NOT_BENCHMARKS = ("run_all", "table", "timing")
PACKAGES = {
    "jaxeval",
    "jax",
    "jaxlib",
    "flax",
    "numpy",
    "pgx",
    "jaxmarl",
    "gymnax",
    "xminigrid",
    "jumanji",
    "brax",
    "craftax",
    "navix",
    "evosax",
    "open-spiel",
    "overcooked-ai",
    "rliable",
}


def run(*command, **options):
    """Each script has a process of its own, so that it starts with no compiled program and an empty device."""
    with tempfile.TemporaryDirectory() as folder:
        (figures := Path(folder, "figures.jsonl")).touch()
        settings = {"JAXEVAL_BENCHMARK_FIGURES": str(figures), "XLA_PYTHON_CLIENT_PREALLOCATE": "false"}
        start = time.perf_counter()
        status = subprocess.run([sys.executable, *command], env=os.environ | settings, **options).returncode
        rows = [json.loads(line) for line in figures.read_text().splitlines()]
        return {"passed": status == 0, "seconds": time.perf_counter() - start, "figures": rows}


def main(out="figures.json"):
    scripts = sorted(
        set(Path(__file__).parent.glob("*.py")) - {Path(__file__).with_name(f"{name}.py") for name in NOT_BENCHMARKS}
    )
    results = {script.stem: run(script) for script in scripts}

    import jax  # Only now, since it would hold on to an accelerator.

    from jaxeval._io.files import atomic_write

    found = {one.name.lower().replace("_", "-"): one.version for one in importlib.metadata.distributions()}
    report = {
        "hardware": {
            "devices": [one.device_kind for one in jax.devices()],
            "cores": os.cpu_count(),
            "machine": platform.machine(),
        },
        "versions": {"python": platform.python_version()}
        | {name: found[name] for name in sorted(PACKAGES & found.keys())},
        "benchmarks": results,
    }
    with atomic_write(out) as file:
        file.write(json.dumps(report, indent=1).encode())
    if failed := [name for name, result in results.items() if not result["passed"]]:
        raise SystemExit(f"These benchmarks failed: {', '.join(failed)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
