"""The wording that the reader's errors share."""

import json
import shlex
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import polars as pl

from betahat.errors import BetahatError


class BadCell(Exception):
    """The cell at `index` of a series cannot be read. The caller knows its column and row."""

    def __init__(self, index: int, complaint: str) -> None:
        self.index = index
        self.complaint = complaint


def refuse_first(bad: pl.Series, complaint: str) -> None:
    """Raise `BadCell` for the first true value, if there is one."""
    if bad.any():
        raise BadCell(bad.arg_true()[0], complaint)


def shown(text: str, most: int = 40) -> str:
    """Quote the user's text, shortened."""
    return repr(text if len(text) <= most else text[: most - 1] + "…")


def option(name: str, value: str | int) -> str:
    """Spell an option for Python and for the command line."""
    flag = "--" + name.replace("_", "-")
    if value is True:
        return f"{name}=True ({flag})"
    return f"{name}={json.dumps(value, ensure_ascii=False)} ({flag} {shlex.quote(str(value))})"


def first_line(error: BaseException) -> str:
    return shown(str(error).strip().partition("\n")[0], 120)


def damaged(error: BaseException) -> BetahatError:
    return BetahatError(
        f"it is damaged or incomplete ({first_line(error)}). Save or copy it again."
    )


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn whatever goes wrong with a file into one error that starts with its name."""
    try:
        yield
    except BetahatError as error:
        raise BetahatError(f"{name}: {error}") from None
    except UnicodeError as error:
        raise BetahatError(
            f"{name}: this is not {getattr(error, 'encoding', 'valid').upper()} text, Parquet, "
            "Arrow or xlsx. Save it as one of those, or name its encoding, such as "
            f'{option("encoding", "cp1252")} or "utf-16".'
        ) from None
    except (OSError, EOFError, zlib.error, pl.exceptions.PolarsError) as error:
        if cause := getattr(error, "strerror", None):
            raise BetahatError(f"{name} cannot be read: {cause}.") from error
        raise BetahatError(f"{name}: {damaged(error)}") from error
