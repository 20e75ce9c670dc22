"""The executors, each of which runs a plan's batches in its own way."""
