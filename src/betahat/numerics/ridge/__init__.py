"""Ridge from the p × p side (moments), from the n × n side (columns), or by iteration."""

from betahat.numerics.ridge.solve import degrees_of_freedom, solve_at, solve_path, spectrum_of

__all__ = ["degrees_of_freedom", "solve_at", "solve_path", "spectrum_of"]
