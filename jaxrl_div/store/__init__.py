"""The results folder: its files, its journal of unfinished work, and older formats."""
