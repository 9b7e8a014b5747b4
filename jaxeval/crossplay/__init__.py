"""Every agent with every opponent: the matrix, the gap to self-play, and the leaderboard."""
