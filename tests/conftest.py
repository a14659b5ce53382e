import numpy as np
import polars as pl
import pytest


@pytest.fixture
def rng():
    return np.random.default_rng(20)


@pytest.fixture
def small_blocks(monkeypatch):
    """Return a function that makes every later pass cut its rows into many blocks and tiles."""

    def shrink():
        monkeypatch.setattr("betahat.sources.arrays.BLOCK_VALUES", 64)
        monkeypatch.setattr("betahat.sources.tables.BLOCK_VALUES", 64)
        monkeypatch.setattr("betahat.sources.tables._FEWEST_BATCH_ROWS", 7)

    return shrink


@pytest.fixture
def survey(rng):
    """Numbers, factors of few and many levels, weights, clusters; errors of unequal variance."""
    n = 400
    frame = pl.DataFrame(
        {
            "a": rng.normal(5, 2, n),
            "b": rng.exponential(1, n) + 0.1,
            "c": rng.normal(size=n),
            "g": rng.choice(["north", "south", "west"], n),
            "h": rng.choice(["no", "yes"], n),
            "shop": [f"s{i:02}" for i in rng.integers(0, 18, n)],
            "w": rng.uniform(0.5, 3, n),
            "firm": rng.integers(0, 25, n),
            "year": rng.integers(2000, 2012, n),
        }
    )
    mean = 1 + 2 * pl.col("a") - pl.col("b") + 1.5 * (pl.col("g") == "south").cast(float)
    return frame.with_columns(y=mean + pl.Series(rng.normal(size=n)) * (0.5 + pl.col("b")))
