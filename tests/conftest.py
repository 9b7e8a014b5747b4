"""Most tests spend their time compiling small programs, so that is what these settings shorten."""

import gc

import jax
import pytest

jax.config.update("jax_disable_most_optimizations", True)
gc.set_threshold(100_000)


@pytest.fixture(scope="session", autouse=True)
def cache_home(tmp_path_factory):
    """Keeps what the command line compiles out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(folder := tmp_path_factory.mktemp("caches")))
        yield folder
