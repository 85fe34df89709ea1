"""The `tilework` command. NumPy, PyTorch and transformers are imported only when needed."""
