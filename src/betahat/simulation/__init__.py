"""Repeated samples from a population whose regression function is known."""
