"""Agents from users' policies."""
