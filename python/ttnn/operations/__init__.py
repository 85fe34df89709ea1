"""Python helpers around the ops, under upstream's module paths."""
