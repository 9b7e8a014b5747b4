"""Simulated experiments with a known truth, for every interval that jaxeval prints or plots."""

from experiments import aggregates, leagues, means, power, results, stopping, studies

SECTIONS = {
    "A mean": means.CASES,
    "Aggregates over seeds and tasks": aggregates.CASES,
    "Results and comparisons": results.CASES,
    "Stopping when sure": stopping.CASES,
    "Ratings and cross-play": leagues.CASES,
    "Studies": studies.CASES,
    "Power": power.CASES,
}
