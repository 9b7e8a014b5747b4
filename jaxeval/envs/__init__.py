"""Games, each with its scripted players and pools."""
