"""Turn the records of `estimation` into summaries, plots, pages and tables."""
