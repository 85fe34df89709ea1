"""Composites of ttnn ops."""
