"""The executors, each of which runs batches in its own way.

`base` defines what an executor decides, and `selection` chooses among them. Worker
processes import this package before they set their XLA flags, so it imports nothing.
"""
