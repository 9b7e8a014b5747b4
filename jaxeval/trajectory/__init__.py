"""Time-shifted views, fragments and advantages, as pure functions of what `evaluate` records."""

from jaxeval.trajectory.batch import Batch
from jaxeval.trajectory.cutting import Fragments, fragments
from jaxeval.trajectory.returns import discounted_returns, gae
from jaxeval.trajectory.views import View, ViewBuffer

__all__ = ["Batch", "Fragments", "View", "ViewBuffer", "discounted_returns", "fragments", "gae"]
