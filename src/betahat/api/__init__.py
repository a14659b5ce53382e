"""The documented functions, and result classes that hand each method on to a record or a view."""
