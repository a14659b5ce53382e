import tracemalloc

import polars as pl

import betahat as bh


def test_a_factor_of_many_levels_takes_fewer_than_four_square_matrices(rng):
    """Four at the limit of 15,000 columns are 7.2 GB."""
    levels = 1500
    rows = 3 * levels
    columns = {"x": rng.normal(size=rows), "y": rng.normal(size=rows)}
    frame = pl.DataFrame({"g": rng.permutation(rows) % levels, **columns})
    bh.ols("y ~ x + C(g)", frame.head(600))  # imports and compiles
    tracemalloc.start()
    try:
        bh.ols("y ~ x + C(g)", frame)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 3.5 * 8 * levels**2
