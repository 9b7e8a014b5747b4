"""What users subclass or build, and the checks of those contracts. It names no game."""
