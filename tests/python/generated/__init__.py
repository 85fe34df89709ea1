"""Seeded generators of graphs and of ttnn chains. `python -m generated` is their long mode."""
