"""Disturbed and measured forms of a game. Each function takes a game, or a pool, a list or a dict of games.

Strengths are leaves, so a sweep compiles once and `search.find_worst` can search them. A wrapper draws from keys of its
own, and at strength 0 the episodes are those of the bare game. A disturbance follows the evaluated agent to its seats.
"""

from jaxeval.wrappers.actions import action_delay, action_noise, lenient, random_actions, sticky_actions
from jaxeval.wrappers.metrics import measured
from jaxeval.wrappers.observations import observation_noise
from jaxeval.wrappers.openings import random_openings

__all__ = [
    "action_delay",
    "action_noise",
    "lenient",
    "measured",
    "observation_noise",
    "random_actions",
    "random_openings",
    "sticky_actions",
]
