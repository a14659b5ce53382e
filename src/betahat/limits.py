"""Sizes past which input is refused before anything is allocated for it."""

FORMULA_CHARACTERS = 200_000
FORMULA_NESTING = 50
FORMULA_TERMS = 100_000
POLY_DEGREE = 50
SPLINE_KNOTS = 200  # inside the boundary
SPLINE_DEGREE = 10
FACTOR_LEVELS = 100_000
DESIGN_COLUMNS = 1_000_000  # columns that a formula expands to
MOMENT_COLUMNS = 15_000  # one p × p matrix of these takes 1.8 GB
GROUPS = 1_000_000  # that by= makes
SUBSETS = 2**42  # that an exact search may have to rule out: all those of 42 terms
SUBSET_COLUMNS = 300  # of an exact or backward search
WINDOW_COLUMNS = 500  # of rolling fits, which solve a system for each row
FOLDS = 100_000
LEFT_OUT_FITS = 2_000  # rows, where folds="loo" has no closed form
CLUSTER_MOMENTS = 50_000_000  # numbers that CR2 and CR3 keep, a p × p matrix for each cluster
REPEATED_VALUES = 500_000_000  # that a bootstrap or a simulation keeps
MATRIX_VALUES = 100_000_000  # in any one of fit.matrices(), such as the hat matrix of 10,000 rows
MODEL_FILE_BYTES = 2 * 1024**3
