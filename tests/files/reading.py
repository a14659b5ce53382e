"""What the reader's tests share."""

import polars as pl
import pytest

from betahat.errors import BetahatError


def read(file, columns=None, labels=()):
    return pl.concat(file.batches(columns or file.names, labels)).to_dict(as_series=False)


def column(cells, sep=";"):
    """Return a file whose column v has these cells."""
    return f"v{sep}g\n" + "".join(f"{cell}{sep}a\n" for cell in cells)


def refusal(file, columns=None, labels=()):
    with pytest.raises(BetahatError) as caught:
        read(file, columns, labels)
    message = str(caught.value)
    assert "\n" not in message
    assert len(message) < 600
    return message
