"""What many tests need: reference cases, a count of compilations, and the rule for matching a sampled figure."""

import contextlib
import json
import logging
import os
import re
from pathlib import Path

import jax
import numpy as np
import pytest
import scipy.stats

KEY = jax.random.key(0)

_FOLDER = os.environ.get("JAXEVAL_REFERENCE")
REFERENCE = Path(_FOLDER).resolve() if _FOLDER else None
_NO_REFERENCE = "JAXEVAL_REFERENCE does not name a folder of reference data"


def reference(test):
    """Marks a test that reads the reference folder."""
    return pytest.mark.reference(pytest.mark.skipif(REFERENCE is None, reason=_NO_REFERENCE)(test))


def read_reference(name):
    return json.loads((REFERENCE / name).read_text())


def reference_cases(name):
    """Runs a test once for each `case` in a reference file."""
    cases = read_reference(name)["cases"] if REFERENCE else [{}]
    ids = [str(case.get("name", case.get("id", index))) for index, case in enumerate(cases)]
    return lambda test: reference(pytest.mark.parametrize("case", cases, ids=ids)(test))


def sampled(cases, *kept):
    """Returns parameters of which all but the `kept` ones run only in the full sweep."""
    return [case if case in kept else pytest.param(case, marks=pytest.mark.sweep) for case in cases]


def assert_matches(samples, expected, expected_error=0.0):
    """Requires the mean of independent `samples` to lie within four combined standard errors of `expected`."""
    samples = np.asarray(samples, float).ravel()
    error = np.hypot(samples.std(ddof=1) / np.sqrt(len(samples)), expected_error)
    assert abs(samples.mean() - expected) <= 4 * error, f"{samples.mean()} against {expected}, error {error}"


def _note_event(event, seconds, **details):
    if event.endswith("backend_compile_duration"):
        _COMPILATION_EVENTS.append(seconds)


_COMPILATION_EVENTS = []
jax.monitoring.register_event_duration_secs_listener(_note_event)


@contextlib.contextmanager
def compilations():
    """Yields a list that gains the name of each program that is compiled meanwhile."""
    seen, count_before, logger = [], len(_COMPILATION_EVENTS), logging.getLogger("jax._src.dispatch")

    def note(record):
        seen.extend(re.findall(r"Finished XLA compilation of (\S+)", record.getMessage()))
        return False

    level = logger.level
    logger.setLevel(logging.DEBUG)
    logger.addFilter(note)
    try:
        yield seen
    finally:
        logger.removeFilter(note)
        logger.setLevel(level)
    assert len(seen) == len(_COMPILATION_EVENTS) - count_before, "JAX's log and its events disagree"


def ends_of_a_mean(samples, confidence=0.95):
    """Works out the manual's rule for `[sample, ...]` values without ties, from SciPy's t interval."""

    def student(values):
        return scipy.stats.ttest_1samp(values, 0).confidence_interval(confidence)

    samples = np.asarray(samples, float)
    with_least, with_greatest = (np.concatenate([samples, pick(samples, 0)[None]]) for pick in (np.min, np.max))
    plain = student(samples)
    return np.minimum(plain.low, student(with_least).low), np.maximum(plain.high, student(with_greatest).high)


def assert_mean_interval(interval, samples, confidence=0.95):
    expected = [np.mean(samples, 0), *ends_of_a_mean(samples, confidence)]
    np.testing.assert_allclose([interval.estimate, interval.low, interval.high], expected, atol=1e-5, rtol=1e-5)
