"""Looks for the opponent or the task on which an agent does worst."""

from jaxeval.search.found import Found
from jaxeval.search.worst import find_worst

__all__ = ["Found", "find_worst"]
