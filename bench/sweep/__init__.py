"""Compiles many architectures with small random weights, and compares them with PyTorch."""
