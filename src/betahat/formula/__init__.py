"""Formulas: from text to terms, and from a column of a table to numbers. Nothing is `eval`ed."""
