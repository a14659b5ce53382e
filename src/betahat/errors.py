"""The one error and the one warning that betahat raises."""

import difflib
import inspect
import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar

_held: ContextVar[list[str] | None] = ContextVar("held", default=None)


class BetahatError(ValueError):
    """The input cannot be used. The message names the cause and the way out.

    Example:
        >>> import betahat as bh
        >>> bh.ols("price ~ aera", "homes.csv")
        Traceback (most recent call last):
        betahat.errors.BetahatError: The data has no column 'aera'. Did you mean 'area'?
    """


class BetahatWarning(UserWarning):
    """A result was returned, but part of it is undefined or uncertified.

    Example:
        >>> import warnings
        >>> import betahat as bh
        >>> with warnings.catch_warnings(action="error", category=bh.BetahatWarning):
        ...     fit = bh.ols("price ~ area", "homes.csv")  # a doubt would now stop the program
    """


def warn(message: str) -> None:
    """Issue a `BetahatWarning` that points at the user's own line."""
    if (held := _held.get()) is not None:
        held.append(message)
        return
    package = os.path.dirname(__file__) + os.sep
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_code.co_filename.startswith(package):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, BetahatWarning, stacklevel=level)


@contextmanager
def warnings_held() -> Iterator[list[str]]:
    """Collect this thread's warnings meanwhile, for a caller that makes many fits to sum up."""
    messages: list[str] = []
    token = _held.set(messages)
    try:
        yield messages
    finally:
        _held.reset(token)


def listing(items: Sequence[object], most: int = 8) -> str:
    """Quote the first few items for a message."""
    shown = ", ".join(repr(item) for item in items[:most])
    return shown if len(items) <= most else f"{shown} and {len(items) - most:,} more"


def suggestion(name: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the known name nearest to `name`, or lists them."""
    names = list(known)
    by_folded = {each.casefold(): each for each in names}
    near = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    if near:
        return f"Did you mean {by_folded[near[0]]!r}?"
    return f"Choose from {listing(names)}."


def check_choice(option: str, value: object, choices: Sequence[object]) -> None:
    """Refuse a value of `option` that is not among `choices`."""
    if not isinstance(value, str | int | None) or value not in choices:
        raise BetahatError(f"{option} must be one of {listing(choices, 20)}, not {value!r}.")


def coefficient_overflow() -> BetahatError:
    return BetahatError("A coefficient is too large for float64. Rescale the response or columns.")


def missing_extra(extra: str) -> ImportError:
    return ImportError(
        f"This needs betahat's {extra!r} extra. In a clone of betahat, run: pip install "
        f'".[{extra}]"; or from its git URL: pip install "betahat[{extra}] @ git+URL".'
    )
