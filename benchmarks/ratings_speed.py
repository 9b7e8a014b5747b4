"""Nash averaging and alpha-Rank of 200 agents, against OpenSpiel."""

import numpy as np
from timing import installed, print_machine, race, report_rates, require_close

from jaxeval import ratings


def compare(title, ours, theirs, tolerance):
    timings = race({"jaxeval": ours, "OpenSpiel": theirs}, rounds=3)
    got, expected = (np.ravel(timing.output) for timing in timings.values())
    require_close(f"The gap in {title}", np.abs(got - expected).max(), 0, tolerance)
    report_rates(f"{title}, {1000 * timings['jaxeval'].warm:.0f} ms", timings, dict.fromkeys(timings, 1), "tables")


def main():
    import pyspiel
    from open_spiel.python.algorithms import nash_averaging
    from open_spiel.python.egt import alpharank

    noise = np.random.default_rng(0).normal(size=(200, 200))
    payoffs = (noise - noise.T) / 2
    game = pyspiel.create_matrix_game(payoffs, -payoffs)
    compare(
        "Nash averaging",
        lambda: ratings.nash_averaging(payoffs).mixture,
        lambda: nash_averaging.nash_averaging(game)[0],
        2e-3,
    )
    compare(
        "alpha-Rank",
        lambda: ratings.alpha_rank(payoffs, alpha=0.1),
        lambda: alpharank.compute([payoffs], m=50, alpha=0.1, use_local_selection_model=True)[2],
        1e-6,
    )


if __name__ == "__main__":
    print_machine()
    if installed("pyspiel") and installed("cvxpy"):
        main()
