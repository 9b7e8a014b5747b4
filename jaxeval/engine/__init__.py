"""The loop behind `evaluate`, which users never see. docs/contributing.md walks through it."""
