"""Plain data on its way out of the program and back in: files, tables, logs, and optional imports."""
