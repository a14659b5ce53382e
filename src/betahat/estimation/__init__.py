"""Fit a source's rows, and return plain records of what was found."""
