"""The work behind `tilework fit`."""
