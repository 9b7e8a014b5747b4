"""A study's table and three figures beside rliable's, and how time and memory grow with the checkpoints.

Both draw 2,000 replicates for every interval, and save each figure. jaxeval starts from results with four partners and
20 runs, and its time includes compiling. rliable starts from the finished score matrices.
"""

import io
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np

import jaxeval as je
from jaxeval import report
from suite.rows import ANSWERS, row
from suite.timing import require_close, seconds

METHODS, GAMES, SEEDS, CHECKPOINTS, REPLICATES = 5, 20, 10, 50, 2000


def results_with(num_checkpoints):
    from experiments.common import result_with

    random = np.random.default_rng(0)
    rising = np.linspace(0.1, 1, num_checkpoints)[:, None, None]

    def cell(level):
        returns = random.normal(level, 0.2, (SEEDS, 1, 1, 1)) * rising + random.normal(
            0, 0.1, (SEEDS, num_checkpoints, 4, 20)
        )
        return result_with(returns, "seed", "checkpoint").replace(digests=None)

    return {f"method {m}": {f"game {g}": cell(0.4 + 0.05 * m + 0.02 * g) for g in range(GAMES)} for m in range(METHODS)}


def save(figure):
    import matplotlib.pyplot as plt

    figure.savefig(io.BytesIO(), format="pdf")
    plt.close(figure)


def ours(results):
    study = je.Study(results, bounds=(0, 1), trained_apart=True)  # As rliable assumes.
    table = study.table()
    table.to_latex()
    for plot in (
        report.plot_learning(study),
        report.plot_aggregates(study),
        report.plot_improvement(study, "method 4"),
    ):
        save(plot.figure)
    return [(column.values[-1], column.low[-1], column.high[-1]) for column in table.columns[1:]]


def theirs(scores):
    """Takes `[seed, game, checkpoint]` by method. It draws the aggregate curve alone, and none for each game."""
    from rliable import library, metrics, plot_utils

    def aggregates(x):
        functions = (
            metrics.aggregate_median,
            metrics.aggregate_iqm,
            metrics.aggregate_mean,
            metrics.aggregate_optimality_gap,
        )
        return np.array([*(function(x) for function in functions), *x.mean(0)])

    def curve(x):
        from scipy.stats import trim_mean

        return trim_mean(x.reshape(-1, x.shape[-1]), 0.25)  # One call, where rliable's recipe has one a checkpoint.

    last, names = {name: x[..., -1] for name, x in scores.items()}, list(scores)
    points, ends = library.get_interval_estimates(last, aggregates, reps=REPLICATES)
    titles = ["Median", "IQM", "Mean", "Optimality gap"]
    save(plot_utils.plot_interval_estimates(points, ends, metric_names=titles, algorithms=names)[0])
    curves = library.get_interval_estimates(scores, curve, reps=REPLICATES)
    save(plot_utils.plot_sample_efficiency_curve(np.arange(CHECKPOINTS), *curves, algorithms=names).figure)
    pairs = {f"method 4,{name}": (last["method 4"], last[name]) for name in names[:-1]}
    chances = library.get_interval_estimates(pairs, metrics.probability_of_improvement, reps=REPLICATES)
    save(plot_utils.plot_probability_of_improvement(*chances).figure)
    return [(points[name][1], *ends[name][:, 1]) for name in names]


def peak_bytes(function):
    tracemalloc.start()
    function()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


@row(
    ANSWERS,
    "A study of 5 methods, 20 games, 10 seeds and 50 checkpoints, to its table and three figures; and by rliable",
    needs=("rliable",),
)
def against_rliable():
    results = results_with(CHECKPOINTS)
    scores = {name: np.stack([one.returns.mean((2, 3, 4)) for one in own.values()], 1) for name, own in results.items()}
    (our_time, found), (their_time, expected) = seconds(lambda: ours(results)), seconds(lambda: theirs(scores))
    for got, wanted in zip(found, expected, strict=True):
        require_close("The IQM", got[0], wanted[0], 1e-5)
        require_close("Its width over rliable's", (got[2] - got[1]) / (wanted[2] - wanted[1]), 1.1, 0.15)
    return f"{our_time:.1f} s and {their_time:.0f} s"


@row(
    ANSWERS, "That study with ten times the checkpoints: the factors for its time and its memory", needs=("matplotlib",)
)
def more_checkpoints():
    few, many = results_with(CHECKPOINTS), results_with(10 * CHECKPOINTS)
    ours(few)
    times = [seconds(lambda one=one: ours(one))[0] for one in (few, many)]
    peaks = [peak_bytes(lambda one=one: ours(one)) for one in (few, many)]
    return f"{times[1] / times[0]:.1f} and {peaks[1] / peaks[0]:.1f}"


@row(ANSWERS, "A CSV file of a million scores to its table; and the factors for time and memory over a tenth of it")
def a_million_rows():
    def table_of(path):
        return je.load_study(path, bounds=(0, 1)).table()

    times, peaks = [], []
    with tempfile.TemporaryDirectory() as folder:
        for num_steps in (100, 1000):
            scores = np.random.default_rng(0).random((METHODS, GAMES, SEEDS, num_steps))
            lines = (f"m{m},g{g},{seed},{1000 * (t + 1)},{x}\n" for (m, g, seed, t), x in np.ndenumerate(scores))
            (path := Path(folder, "scores.csv")).write_text("method,game,seed,step,score\n" + "".join(lines))
            peaks.append(peak_bytes(lambda path=path: table_of(path)))
            spent, table = seconds(lambda path=path: table_of(path))
            require_close("The first cell", table.columns[1].values[0], scores[0, 0, :, -1].mean(), 1e-6)
            times.append(spent)
    return f"{times[1]:.1f} s; {times[1] / times[0]:.1f} and {peaks[1] / peaks[0]:.1f}"
