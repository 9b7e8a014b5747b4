"""PO-Overcooked, the cooperative game of the PACE benchmark, with its rule-based partners and scripted yardsticks."""

from jaxeval.envs.po_overcooked.game import POOvercooked
from jaxeval.envs.po_overcooked.partners import Partner, eval_pool, partner, train_pool
from jaxeval.envs.po_overcooked.shaping import taste_shaping
from jaxeval.envs.po_overcooked.state import POOvercookedState
from jaxeval.envs.po_overcooked.yardsticks import Cook, cook, still

__all__ = [
    "Cook",
    "POOvercooked",
    "POOvercookedState",
    "Partner",
    "cook",
    "eval_pool",
    "partner",
    "still",
    "taste_shaping",
    "train_pool",
]
