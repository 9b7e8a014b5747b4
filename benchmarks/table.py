"""Prints the manual's table of jaxeval against the best hand-written loop for each shape of work, losses included.

Usage: python benchmarks/table.py. Each row runs on all cores and, where a process can be pinned, on one.
"""

import functools
import importlib.metadata
import os
import sys
from pathlib import Path

from run_all import run

ROWS = """
import adapters_speed, kuhn_speed, overcooked_speed, own_policies_speed, pace_speed
own_policies_speed.cartpole_with_a_few_long_episodes()
own_policies_speed.cartpole_at_random()
own_policies_speed.transformer_with_a_cache()
adapters_speed.catch()
kuhn_speed.main(libraries=False)
overcooked_speed.networks("cramped_room", rounds=3)
pace_speed.all_shares()
"""


def cells(**options):
    """Returns each row's text: the ratio to its fastest peer, or its share."""
    report = run("-c", ROWS, cwd=Path(__file__).parent, stdout=sys.stderr, **options)
    if not report["passed"]:
        raise SystemExit("A benchmark failed.")
    ratios, found = {}, {}
    for figures in report["figures"]:
        title, _, contender = figures["measure"].rpartition(": ")
        if "share_of_product_rate" in figures:
            found[f"{contender}, as a share of the product rate"] = f"{figures['share_of_product_rate']:.0%}"
        elif "times_the_peer" in figures:
            found[f"{title}: {contender}"] = f"{figures['times_the_peer']:.2f}"
        elif contender != "jaxeval":
            ratios.setdefault(title, []).append(figures["ratio_of_first"])
            found[title] = f"{min(ratios[title]):.2f}"
    return found


if __name__ == "__main__":
    columns = {"All cores": cells()}
    if hasattr(os, "sched_setaffinity"):
        columns["One core"] = cells(
            preexec_fn=functools.partial(os.sched_setaffinity, 0, [min(os.sched_getaffinity(0))])
        )
    print(f"| Work, on jax {importlib.metadata.version('jax')} | {' | '.join(columns)} |\n|---|{'---|' * len(columns)}")
    for title in columns["All cores"]:
        print(f"| {title} | {' | '.join(column[title] for column in columns.values())} |")
