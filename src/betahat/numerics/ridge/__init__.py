"""Ridge in closed form, from the p × p side (moments) or the n × n side (columns)."""

from betahat.numerics.ridge.solve import solve_at, solve_path, spectrum_of

__all__ = ["solve_at", "solve_path", "spectrum_of"]
