"""The card plan in Python: as data, replayed with values, and written out as a script."""
