"""Random chains of cutting and joining, against pandas on the long table of episodes.

The table is made from the episodes that went in, and each operation is done on it in plain pandas. After each, the
result must hold the same episodes under the same names, and give the same means and intervals.
"""

import dataclasses
import functools
import itertools
import os
import re

import jax
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import jaxeval as je
from tests.fakes import Constant, Echo
from tests.support import KEY, ends_of_a_mean

NUM_CHAINS = int(os.environ.get("JAXEVAL_FUZZ", 40))
PLACE = ["seat", "group", "opponent", "run", "episode"]
LABELS = {"seed": [3, 1, 4, 15], "checkpoint": [100, 300, 200], "rate": ["slow", "fast"]}
NAMES, GROUPS, GOALS = ["a", "b", "c", "d"], ["x", "y", "x", "y"], [4, 4, 5, 6]


@functools.cache
def played(kind):
    """Returns a result with the cases, the keys and the digests of real play. Its returns are then replaced."""
    pool = je.Pool.of(
        dict(zip(NAMES, map(Constant, range(4)), strict=True)), group=GROUPS, labels={"goal": np.array(GOALS)}
    )
    options = {"seat": "all", "num_runs": 6, "num_episodes": 2}
    if kind == "row":
        return (
            je.cross_play(KEY, Echo(), {"other": Constant(5), "ours": Constant(6)}, pool, **options)
            .row("ours")
            .gathered()
        )
    switching = je.RandomPeriod(1, 1) if kind == "switching" else None
    return je.evaluate(KEY, Echo(), Constant(), pool, switching=switching, **options).gathered()


@dataclasses.dataclass
class Pair:
    """A result, and the table that it should be. `axes` names the table's further columns."""

    result: je.Result
    frame: pd.DataFrame
    axes: list
    shares_key: bool


def leaf(random, kind, has_invalid, key, **labels):
    result = played(kind)
    returns = np.float32(random.normal(size=result.returns.shape))
    if has_invalid and random.random() < 0.3:
        returns[tuple(random.integers(returns.shape))] = np.nan
    rows = [
        (seat, GROUPS[member], NAMES[member], run, episode, GOALS[member])
        for seat, member, run, episode in itertools.product(range(2), range(4), range(6), range(2))
    ]
    frame = pd.DataFrame(rows, columns=[*PLACE, "goal"]).assign(**labels, value=returns.ravel())
    frame["met"] = np.array(NAMES)[np.ravel(result.opponents)]
    return result.replace(returns=returns, invalid=np.isnan(returns), key_data=np.uint32([0, key])), frame


def start(random):
    kind, has_invalid, shares_key = (
        random.choice(["plain", "row", "switching"]),
        random.random() < 0.25,
        random.random() < 0.5,
    )
    names = [str(name) for name in random.permutation(list(LABELS))[: random.integers(4)]]

    def built(left, labels):
        if not left:
            return leaf(random, kind, has_invalid, 0 if shares_key else labels.get("seed", 0), **labels)
        name, *inner = left
        results, frames = zip(*(built(inner, labels | {name: label}) for label in LABELS[name]), strict=True)
        if random.random() < 0.5 and not inner:  # As vmap leaves it.
            whole = jax.tree.map(lambda *leaves: np.stack(leaves), *results).with_axes(**{name: LABELS[name]})
        else:
            whole = je.stack(dict(zip(LABELS[name], results, strict=True)), name)
        return whole, pd.concat(frames)

    return Pair(*built(names, {}), names, shares_key)


def labels_in(pair, column):
    return pair.frame[column].drop_duplicates().tolist()


def select(random, pair):
    column = str(random.choice([*pair.axes, "seat", "group", "opponent", "run", *["goal"] * ("goal" in pair.frame)]))
    known = labels_in(pair, column)
    if column == "run":
        first, last = sorted(random.integers(len(known), size=2).tolist())
        frame = pair.frame[pair.frame.run.between(first, last)]
        return dataclasses.replace(
            pair, result=pair.result.select(run=range(first, last + 1)), frame=frame.assign(run=frame.run - first)
        )
    wanted = [known[index] for index in random.permutation(len(known))[: random.integers(1, len(known) + 1)]]
    frame = pd.concat(pair.frame[pair.frame[column] == label] for label in wanted)
    if len(wanted) > 1 or random.random() < 0.3:
        return dataclasses.replace(pair, result=pair.result.select(**{column: wanted}), frame=frame)
    axes = [name for name in pair.axes if name != column]
    return Pair(pair.result.select(**{column: wanted[0]}), frame, axes, pair.shares_key)


def cut_and_join(random, pair):
    column = str(random.choice([*pair.axes, "seat", "run"]))
    labels = sorted(labels_in(pair, column)) if column == "run" else labels_in(pair, column)
    parts = {label: pair.result.select(**{column: label}) for label in labels}
    if column in pair.axes:
        return dataclasses.replace(pair, result=je.stack(parts, column))
    return dataclasses.replace(pair, result=je.concatenate([parts[label] for label in random.permutation(labels)]))


def name_again(random, pair):
    return dataclasses.replace(pair, result=pair.result.with_axes(*map(str, random.permutation(pair.axes))))


def save_and_load(random, pair):
    pair.result.save("result.npz")
    return dataclasses.replace(pair, result=je.load_result("result.npz"))


def best(random, pair):
    """Half of the runs choose; but along another axis than checkpoints, half of the seeds choose for all."""
    if not (choices := [name for name in pair.axes if name != "seed"]):
        return pair
    axis, frame = str(random.choice(choices)), pair.frame
    result, axes = pair.result.best(axis), [name for name in pair.axes if name != axis]
    assert frame.value.notna().all()
    by_seeds, num_runs = "seed" in axes and axis != "checkpoint", frame.run.nunique()
    choosing = held = frame
    if by_seeds:
        first_half = labels_in(pair, "seed")[: frame.seed.nunique() // 2]
        choosing, held = frame[frame.seed.isin(first_half)], frame[~frame.seed.isin(first_half)]
    if not by_seeds or (pair.shares_key and num_runs > 1):
        choosing, held = choosing[choosing.run < num_runs // 2], held[held.run >= num_runs // 2]
        held = held.assign(run=held.run - num_runs // 2)
    apart = [name for name in axes if not (by_seeds and name == "seed")] + ["all"]
    means = choosing.assign(all=0).groupby([*apart, axis]).value.mean().reset_index()
    winners = means.loc[means.groupby(apart).value.idxmax(), [*apart, axis]]
    held = held.assign(all=0).merge(winners).drop(columns="all")
    if "seed" in axes:
        held = pd.concat(held[held.seed == seed] for seed in labels_in(pair, "seed"))
    return Pair(result, held, axes, pair.shares_key)


def assert_agree(pair):
    result, frame, keys = pair.result, pair.frame, [*pair.axes, *PLACE]
    assert sorted(result.axes) == sorted(pair.axes)
    found = result.to_pandas()
    found = found.assign(run=found.run - found.run.min(), seat=found.seat if "seat" in found else frame.seat.iloc[0])
    both = frame.merge(found, on=keys, suffixes=("", " found"), validate="1:1")
    assert len(both) == len(frame) == len(found)
    assert_allclose(both["return"], both.value)
    assert (both.met == both.get("met found", both.opponent)).all()
    assert (both.goal == both["goal found"]).all()

    further, interval = [name for name in result.axes if name != "seed"], result.interval()
    for index in np.ndindex(np.shape(interval.estimate)):
        rows = frame
        for name, position in zip(further, index, strict=True):
            rows = rows[rows[name] == result.axis_labels[name][position]]
        own = jax.tree.map(lambda values, index=index: np.asarray(values)[index], interval)
        assert_allclose([own.estimate, own.low, own.high], expected_interval(rows, pair), atol=2e-5, rtol=1e-4)


def expected_interval(rows, pair):
    """The seed is the unit, or else the run. Seeds that share a key add the error over runs, in squares."""
    mean, has_seeds = rows.value.to_numpy(float).mean(), "seed" in pair.axes
    sources = ["seed"] * has_seeds + ["run"] * (not has_seeds or pair.shares_key)
    samples = [rows.groupby(name).value.mean() for name in sources]
    if np.isnan(mean) or min(map(len, samples)) < 2:
        return mean, np.nan, np.nan
    below, above = np.sqrt(sum((np.array(ends_of_a_mean(one)) - mean) ** 2 for one in samples))
    return mean, mean - below, mean + above


def assert_roads_meet(pair):
    """A result, its table, a comparison and a study all give one interval for one claim."""
    result = pair.result.select(**{name: pair.result.axis_labels[name][0] for name in pair.axes if name != "seed"})
    if np.any(result.invalid):
        return
    interval, study = result.interval(), je.Study({"ours": {"game": result}})
    roads = [result.table().columns[-1], je.compare(result, result).table().columns[-3]]
    found = [[np.asarray(ends)[-1] for ends in (one.values, one.low, one.high)] for one in roads]
    cell, mean = study.table().columns[1], study.aggregate("mean")["ours"]
    found += [[cell.values[0], cell.low[0], cell.high[0]], [mean.estimate, mean.low, mean.high]]
    assert_allclose(found, [[interval.estimate, interval.low, interval.high]] * 4, atol=2e-5, rtol=1e-4)


REFUSED = {best: "The best .* (is unknown|needs two or more)", name_again: "keep those names"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(NUM_CHAINS))
def test_every_figure_is_that_of_pandas(seed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    random = np.random.default_rng(seed)
    pair = start(random)
    for operation in random.choice([select, select, cut_and_join, cut_and_join, name_again, save_and_load, best], 5):
        try:
            pair = operation(random, pair)
        except je.Refusal as refusal:
            if not re.search(REFUSED.get(operation, "no refusal is expected"), str(refusal)):
                raise
        assert_agree(pair)
    assert_roads_meet(pair)
