"""Statistics on plain arrays: pure, jittable, and accurate in float32."""

from jaxeval.stats.intervals import Interval, mean_interval

__all__ = ["Interval", "mean_interval"]
