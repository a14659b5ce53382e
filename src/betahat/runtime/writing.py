"""Writes that never leave half a file and never replace an input."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from betahat.errors import BetahatError

_STANDARD_INPUT = 0  # its descriptor, since on Windows it has no name
_OPENING_BYTES = 12


def check_destination(path: str | os.PathLike[str], inputs: Iterable[Path] = ()) -> None:
    """Refuse a destination that is one of `inputs` or standard input, a folder, or in no folder."""
    target = Path(path)
    if os.path.isdir(target):
        raise BetahatError(f"{str(target)!r} is a folder. Give the name of a file to write.")
    if not os.path.isdir(target.parent):
        raise BetahatError(f"Cannot write {str(target)!r}: its folder does not exist.")
    guarded: list[Path | int] = [*inputs, _STANDARD_INPUT]
    if os.path.isfile(target) and any(_is_same(target, each) for each in guarded):
        raise BetahatError(f"{str(target)!r} is an input. Choose another name for the output.")


def _is_same(target: Path, other: Path | int) -> bool:
    try:
        return os.path.samestat(os.stat(target), os.stat(other))
    except OSError:  # it is gone, or closed
        return False


def write_document(
    path: str | os.PathLike[str], content: bytes, suffix: str, inputs: Iterable[Path] = ()
) -> None:
    """Write a model file or a page, whose name usually ends in `suffix`.

    A frame does not say which files it was read from. So under any other name, a file is replaced
    only if it is empty or opens as the new one does.
    """
    with atomic_write(path, inputs) as file:
        if os.path.isfile(path) and Path(path).suffix.lower() != suffix:
            with open(path, "rb") as existing:
                opening = existing.read(_OPENING_BYTES)
            if not content.startswith(opening):
                raise BetahatError(
                    f"{str(path)!r} holds something else, and may be an input. "
                    f"Choose another name, such as one that ends in {suffix}."
                )
        file.write(content)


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
