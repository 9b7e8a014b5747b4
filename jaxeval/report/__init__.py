"""Tables, plots, logs and files: the only code that formats or writes."""
