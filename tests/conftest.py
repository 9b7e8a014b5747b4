"""Most tests spend their time compiling small programs, so that is what these settings shorten."""

import collections
import gc
import itertools
import os

import jax
import pytest

from jaxeval._jax_versions import can_cache_on_disk

jax.config.update("jax_disable_most_optimizations", True)
gc.set_threshold(100_000)


def pytest_configure(config):
    """Keeps compiled programs for the other workers and for the next run. `--cache-clear` empties the folder."""
    if not can_cache_on_disk("cpu"):
        return
    if folder := os.environ.get("JAXEVAL_TEST_CACHE") or (hasattr(config, "cache") and config.cache.mkdir("compiled")):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Every sweep is slow. The quick tests of the engine, which leans hardest on JAX, run on the lowest versions."""
    counts = collections.defaultdict(itertools.count)
    for item in items:
        if (first := item.get_closest_marker("sweep_after")) and next(counts[item.function]) >= first.args[0]:
            item.add_marker("sweep")
        if item.get_closest_marker("sweep"):
            item.add_marker("slow")
        if item.path.parent.name == "engine" and not item.get_closest_marker("slow"):
            item.add_marker("oldest")


@pytest.fixture
def optimised():
    """For a test that spends longer playing than compiling."""
    jax.config.update("jax_disable_most_optimizations", False)
    yield
    jax.config.update("jax_disable_most_optimizations", True)


@pytest.fixture(scope="session", autouse=True)
def cache_home(tmp_path_factory):
    """Keeps what the command line compiles out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder := tmp_path_factory.mktemp("caches")))
        yield folder
