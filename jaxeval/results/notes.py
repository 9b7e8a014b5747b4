"""The notes under a table: what its intervals are about, and which episodes were truncated or invalid."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from jaxeval._io.text import counted
from jaxeval.results import axes
from jaxeval.results.fields import ResultFields
from jaxeval.results.protocol import UNKNOWN_ACTION, Fault, seat_text
from jaxeval.results.scores import episode_bounds, seeds_share_key
from jaxeval.stats.intervals import is_outside
from jaxeval.stats.scores import SEED

_MOST_METRICS = 3


def num_units(result: ResultFields) -> int:
    return result.returns.shape[result.axes.index(SEED) if SEED in result.axes else -2]


def unit_text(result: ResultFields, population: bool = False) -> str:
    unit = counted(num_units(result), result.unit)
    return f"{unit}, and for means also over the {result.cases.noun}s" if population else unit


def interval_notes(result: ResultFields, population: bool = False) -> list[str]:
    """Says what the figures are, and what their intervals make a claim about."""
    cases, protocol, notes = result.cases, result.protocol, _unit_notes(result, population)
    if result.choice is not None:
        notes.append(f"The best {result.choice.axis} was chosen on {result.choice.made_on}, which are left out here.")
    if result.stopping is not None and SEED not in result.axes and not population:
        notes += _stopping_notes(result)
    if protocol.relative_to is not None:
        pairing = "on the same random numbers" if protocol.share_randomness else "unpaired: set share_randomness"
        notes.append(f"Returns are differences from {protocol.relative_to} in the same run ({pairing}).")
    if protocol.switching is not None:
        notes.append(f"Opponents switch by {protocol.switching}; each row is named after its case, whoever it met.")
    if any(isinstance(seat, tuple) and len(seat) > 1 for seat in cases.seats):
        notes.append(f"A return is the mean over the seats {' or '.join(map(seat_text, cases.seats))}.")
    return [*notes, *protocol.warnings]


def _unit_notes(result: ResultFields, population: bool) -> list[str]:
    mean = "Mean per episode" + ", each up to the time limit" * bool(np.all(np.asarray(result.truncated)))
    if num_units(result) == 1 and not population:
        return [f"{mean}. With one {result.unit} there is no interval: evaluate more {result.unit}s."]
    is_pool = result.cases.noun == "agent"
    scope = "" if SEED in result.axes else " They cover evaluation noise, not variation between training seeds."
    notes = [f"{mean}, with intervals over {unit_text(result, population)}.{scope}"]
    if is_pool and SEED not in result.axes:
        notes.append("If the agents are training seeds, call result.with_axes('seed').")
    if seeds_share_key(result):
        has_runs = result.returns.shape[-2] > 1
        way_out = "One run cannot show it, so there is no interval: evaluate more runs, or give each seed its own key."
        notes.append(f"Seeds share a key, so the error over runs {'is added.' if has_runs else f'counts. {way_out}'}")
    return notes


def _stopping_notes(result: ResultFields) -> list[str]:
    assert result.stopping is not None
    if np.isfinite(episode_bounds(result, result.stopping.metric)).all():
        claim = "Each interval is from a confidence sequence, and is valid under optional stopping."
    else:
        claim = "Each interval is from an asymptotic confidence sequence. Without bounds, it can miss a rare outcome."
    by_case = ["The goal is for the overall mean. The rows by case are not covered by it."]
    return [f"{result.stopping} {claim}", *(by_case if len(result.cases) > 1 else [])]


def describe_fault(fault: int, step: int, seat: int, action: int) -> str:
    """Takes a row of `Result.faults`."""
    if fault == Fault.REWARD_NOT_FINITE:
        return "It had a non-finite reward."
    if fault == Fault.NO_SUCH_OPPONENT:
        return "Its index for switching is outside the pool."
    if fault == Fault.CUT_BY_MADE_UP_LIMIT:
        return (
            "It reached the max_steps that the adapter had to make up, since the game shows no step limit. Say how "
            "long a game may last, as with env.replace(max_steps=100_000). Longer ones are then truncated."
        )
    if action == -1:
        return f"On step {step}, seat {seat} played the action -1, which a policy also gives for NaN logits."
    if action == UNKNOWN_ACTION:
        return (
            f"On step {step}, seat {seat} played an illegal action: one that is not finite, out of range or masked. To "
            "let the game decide on the last two, adapt it with enforce_masks=False, or give its space strict=False."
        )
    return (
        f"On step {step}, seat {seat} played the illegal action {action}. If it is only masked and the game has a rule "
        "for that, let the game decide: adapt it with enforce_masks=False, or give its space strict=False."
    )


def episode_notes(result: ResultFields, further_metrics: Mapping[str, Any] | None = None) -> list[str]:
    """Counts on the host, where a total cannot overflow."""
    invalid, truncated, faults, notes = np.asarray(result.invalid), np.asarray(result.truncated), result.faults, []
    metrics, cases = {**result.metrics, **(further_metrics or {})}, result.cases

    def share(flags: Any) -> str:
        return f"{np.count_nonzero(flags):,} of {invalid.size:,} episodes"

    def first(flags: np.ndarray) -> str:
        *leading, case, run, episode = np.unravel_index(flags.argmax(), flags.shape)
        labels = axes.labels_of(result).items()
        outer = "".join(f"{axis} {own[position]}, " for (axis, own), position in zip(labels, leading, strict=False))
        return f"The first is {outer}case {case} ({cases.noun} {cases.case_names[case]}), run {run}, episode {episode}"

    if result.return_bounds is not None:
        low, high = np.moveaxis(np.asarray(result.return_bounds), -1, 0)[..., None, None]
        outside = is_outside(np.asarray(result.returns), (low, high))
        if outside.any():
            notes.append(
                f"The game's return_bounds are wrong and go unused: {share(outside)} broke them. {first(outside)}."
            )
    if truncated.any() and not truncated.all():  # Else the first note says so.
        notes.append(f"{share(truncated)} were truncated, and count with their return so far.")
    if invalid.any():
        cause = "" if faults is None else " " + describe_fault(*np.asarray(faults)[np.asarray(invalid).any(-1)][0])
        notes.append(
            f"Invalid: {share(invalid)}, which make their means NaN; result.invalid marks them. "
            f"{first(invalid)}.{cause}"
        )
    unexplained = [
        f"Not finite: the metric {name!r} is NaN or infinite in {share(bad)} that were valid. {first(bad)}."
        for name, values in metrics.items()
        if (bad := ~invalid & ~np.isfinite(np.asarray(values)).reshape(*invalid.shape, -1).all(-1)).any()
    ]
    if len(unexplained) > _MOST_METRICS:
        unexplained[_MOST_METRICS:] = [f"So are {len(unexplained) - _MOST_METRICS:,} more metrics."]
    return notes + unexplained
