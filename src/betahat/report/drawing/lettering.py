"""Names as Matplotlib should letter them: literally, briefly, and in a font that has them."""

import functools
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from matplotlib import font_manager

from betahat.report.text import printable, width

LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}
_BASE = "DejaVu Sans"  # ships with Matplotlib


def brief(text: str, room: int) -> str:
    """Cut the middle out of a long name, since its end often tells it from its neighbours."""
    text = shown = printable(text)
    kept = room - 1
    while width(shown) > room:
        head = kept // 3
        tail = kept - head
        shown = f"{text[:head]}…{text[-tail:]}"
        kept -= 1
    return shown


def families(texts: Iterable[str]) -> list[str]:
    """Return installed font families that between them have the characters of `texts`."""
    found = (_family_with(each) for each in sorted(set("".join(texts))) if not each.isascii())
    return [*dict.fromkeys([_BASE, *filter(None, found)]), "sans-serif"]


@functools.cache
def _family_with(character: str) -> str | None:
    for font in _regular_fonts():
        with suppress(OSError, RuntimeError):  # a listed font may be gone or broken
            if font_manager.get_font(font.fname).get_char_index(ord(character)):
                return font.name
    return None


@functools.cache
def _regular_fonts() -> list[font_manager.FontEntry]:
    """Matplotlib's Last Resort font has a box for every character, so it is left out."""
    fonts = [
        font
        for font in font_manager.fontManager.ttflist
        if font.style == "normal" and font.weight == 400 and "Last Resort" not in font.name
    ]
    return sorted(fonts, key=lambda font: (font.name != _BASE, "Sans" not in font.name, font.name))
