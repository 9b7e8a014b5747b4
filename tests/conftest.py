"""Most tests spend their time compiling small programs, so that is what these settings shorten."""

import gc

import jax

jax.config.update("jax_disable_most_optimizations", True)
gc.set_threshold(100_000)
