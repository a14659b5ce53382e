"""Writes that never leave half a file and never replace an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from betahat.errors import BetahatError


def check_destination(path: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> None:
    """Refuse a destination that is one of `inputs`, a folder, or in no folder."""
    target = Path(path)
    if os.path.isdir(target):
        raise BetahatError(f"{str(target)!r} is a folder. Give the name of a file to write.")
    if not os.path.isdir(target.parent):
        raise BetahatError(f"Cannot write {str(target)!r}: its folder does not exist.")
    if os.path.exists(target) and any(each.exists() and target.samefile(each) for each in inputs):
        raise BetahatError(f"{str(target)!r} is an input. Choose another name for the output.")


@contextmanager
def atomic_write(path: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> Iterator[BinaryIO]:
    """Open a draft that replaces `path` only once all of it is on disk."""
    check_destination(path, inputs)
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a device or a pipe has no drafts
            with open(path, "wb") as file:
                yield file
        else:
            with _draft_of(Path(path).resolve()) as file:
                yield file
    except BrokenPipeError:
        raise
    except OSError as error:
        raise BetahatError(f"Cannot write {str(path)!r}: {error.strerror or error}.") from error


@contextmanager
def _draft_of(target: Path) -> Iterator[BinaryIO]:
    draft = target.with_name(f".betahat-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
