"""How often each 95% interval holds the truth in simulated experiments, and how wide it is beside the usual one.

Usage: python benchmarks/calibration.py [WORD ...]. It prints the manual's tables; or those with a given word, and rows
with a given name.
"""

import sys

import numpy as np
from experiments import SECTIONS


def listed(header, values):
    if not np.nanmax(values, initial=0):
        return ""
    return " / ".join(f"{100 * value:.0f}" if "%" in header else f"{value:.2f}" for value in values)


def main(words):
    shortfalls = []
    for section, cases in SECTIONS.items():
        is_named = not words or any(word.lower() in section.lower() for word in words)
        chosen = [case for case in cases if is_named or case.name in words]
        if chosen:
            headers = ["Data", "Size", *cases[0].headers]
            print(f"\n## {section}\n\n| {' | '.join(headers)} |\n{'|---' * len(headers)}|")
        for case in chosen:
            found = {size: case.run(size, case.count) for size in case.sizes}
            sizes = " / ".join("x".join(f"{one:g}" for one in np.atleast_1d(size)) for size in case.sizes)
            cells = map(listed, case.headers, np.transpose(list(found.values())))
            print("| " + " | ".join([case.name, sizes, *cells]) + " |", flush=True)
            shortfalls += [one for size in found for one in case.shortfalls(size, case.count, found[size])]
    if shortfalls:
        raise SystemExit("\n".join(shortfalls))


if __name__ == "__main__":
    main(sys.argv[1:])
