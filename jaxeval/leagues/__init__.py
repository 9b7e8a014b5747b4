"""Leagues that grow: every pair plays the same deals from both sides, on keys that depend on its names alone."""

from jaxeval.leagues.growing import league

__all__ = ["league"]
