"""Functions of results: verdicts, statistics and summaries."""
