"""Text, plots and pages, drawn from plain tables."""
