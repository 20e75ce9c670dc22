"""The description of a study: its settings, axes, seeds and input files."""
