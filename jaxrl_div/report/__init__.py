"""Showing results: figures, terminal tables, the HTML page and published claims."""

import lazy_loader

FORMATS = "png", "pdf", "svg"  # the file formats of a report's figures

__getattr__, __dir__, __all__ = lazy_loader.attach(__name__, submodules=["plot"])
