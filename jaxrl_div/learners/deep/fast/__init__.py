"""Layers that compute what the plain network does, tuned for XLA on a CPU."""
