"""Functions of results: statistics over seeds, summaries, comparisons and reruns."""
