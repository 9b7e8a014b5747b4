"""Environments from other libraries' games, with a file for each library."""
