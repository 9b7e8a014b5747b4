"""The contracts and the one evaluation loop. Nothing here names a game or formats text for people."""
