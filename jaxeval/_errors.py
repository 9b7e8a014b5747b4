"""What jaxeval raises on purpose. Any other exception is a fault, in jaxeval or in the code that it calls."""


class Refusal(Exception):
    """jaxeval will not do what was asked. The message names the cause and the way out.

    Each refusal is also a `ValueError`, a `TypeError`, a `KeyError`, an `ImportError` or a `NotImplementedError`.
    """


class BadValue(Refusal, ValueError):
    """An argument or a file has a value that cannot be used."""


class InvalidEpisodes(BadValue):
    """A figure would rest on episodes that have no score."""


class BadType(Refusal, TypeError):
    """An argument, or what the user's code returns, has a type that cannot be used."""


class BadKey(Refusal, KeyError):
    """No member has this name."""


class MissingExtra(Refusal, ImportError):
    """An optional dependency is not installed."""


class Unsupported(Refusal, NotImplementedError):
    """The game, or this version of jax, cannot do this."""
