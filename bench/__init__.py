"""Races Tilework against other CPU runtimes. Run `make bench ARGS=--help`."""
