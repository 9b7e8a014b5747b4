"""The work that `h100_counts.py` compiles and `card.py` times. It needs only jax, flax, chex and optax."""
