"""`jaxeval show`: prints what was saved."""

import dataclasses
from pathlib import Path

import jaxeval
from jaxeval._errors import BadValue
from jaxeval._io import archive
from jaxeval.cli.league import show_ratings
from jaxeval.cli.outputs import Outputs, require_valid


def show(
    file: Path,
    /,
    metrics: tuple[str, ...] = (),
    population: bool = False,
    anchor: str | None = None,
    out: Path | None = None,
    plot: Path | None = None,
) -> None:
    """Print the table of a saved result.

    Args:
        file: a result or a league, as `--out FILE.npz` saves it.
        metrics: metrics to show beside the return.
        population: treat the pool as a random draw from a population.
        anchor: for a league, the agent whose rating is 0.
        out: save the table as .csv, .json, .md or .tex, or a page as .html.
        plot: save a plot as .png, .pdf or .svg.
    """
    outputs = Outputs(out, plot, inputs=(file,))
    try:
        result = jaxeval.load_result(file)
    except archive.OtherFormatError as other:
        if other.found != "jaxeval cross-play":
            raise
        played = jaxeval.load_cross_play(file)
        return show_ratings(played, None, outputs, anchor=anchor)
    if anchor is not None:
        raise BadValue(f"--anchor is for a league, but {file} holds a result.")
    stopping, protocol = result.stopping, result.protocol
    shown = [*metrics, *filter(None, [stopping.metric])] if stopping else metrics
    table = result.table(shown, population=population, confidence=stopping.confidence if stopping else 0.95)
    table = dataclasses.replace(table, notes=(*table.notes, f"Computed on {protocol.device} with {protocol.versions}."))
    outputs.write(table, {protocol.agent: result}, population=population)
    require_valid(result)
