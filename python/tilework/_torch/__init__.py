"""From a PyTorch module to a program. Nothing here computes; importing it imports torch."""
