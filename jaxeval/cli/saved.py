"""`jaxeval show` and `jaxeval compare`: the commands that read saved results."""

import dataclasses
import warnings
from pathlib import Path

import jaxeval
from jaxeval.cli.outputs import Outputs


def show(
    file: Path,
    /,
    metrics: tuple[str, ...] = (),
    population: bool = False,
    out: Path | None = None,
    plot: Path | None = None,
) -> None:
    """Print the table of a saved result.

    Args:
        file: a result, as `run --out FILE.npz` saves it.
        metrics: metrics to show beside the return.
        population: treat the pool as a random draw from a population.
        out: save the table as .csv, .md or .tex.
        plot: save a plot as .png, .pdf or .svg.
    """
    outputs, result = Outputs(out, plot), jaxeval.load_result(file)
    table, protocol = result.table(metrics, population=population), result.protocol
    table = dataclasses.replace(table, notes=(*table.notes, f"Computed on {protocol.device} with {protocol.versions}."))
    outputs.write(table, {protocol.agent: result})


def compare(
    first: Path,
    second: Path,
    /,
    metric: str | None = None,
    population: bool = False,
    out: Path | None = None,
    plot: Path | None = None,
) -> None:
    """Print the paired difference of two saved results. Run both with the same seed.

    Args:
        first: one result.
        second: the result to subtract from it.
        metric: a metric to compare in place of the return.
        population: treat the pool as a random draw from a population.
        out: save the table as .csv, .md or .tex.
        plot: save a plot as .png, .pdf or .svg.
    """
    outputs, results = Outputs(out, plot), (jaxeval.load_result(first), jaxeval.load_result(second))
    names = (first.stem, second.stem) if first.stem != second.stem else (str(first), str(second))
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # The table says the same.
        comparison = jaxeval.compare(*results, metric, names=names, population=population)
    outputs.write(comparison.table(), dict(zip(names, results, strict=True)), metric)
