"""Compares Tilework with upstream's host code on its mock device; see docs/agreement.md."""
