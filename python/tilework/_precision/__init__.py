"""Compares each op of a run with a float32 run, and traces errors back to where they arose."""
