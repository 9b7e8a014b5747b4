"""Runs the command line as `python -m jaxeval`."""

from jaxeval.cli import main

if __name__ == "__main__":
    main()
