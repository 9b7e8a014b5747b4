"""What an evaluation returns, and the figures that follow from it."""
