"""Gather the site's pages in one folder, laid out as here so that their links still hold.

Usage: python docs/stage.py FOLDER
"""

import re
import shutil
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
TABLE_ROW = re.compile(r"^\|.*$", re.MULTILINE)
CODE = re.compile(r"(`+).+?\1")


def with_plain_bars(row: re.Match[str]) -> str:
    """GitHub needs a backslash before a | in a table's code, and Python-Markdown would show it."""
    return CODE.sub(lambda code: code[0].replace(r"\|", "|"), row[0])


def stage(folder: Path) -> None:
    shutil.copytree(ROOT / "docs", folder / "docs", ignore=shutil.ignore_patterns("*.py", "__*"))
    for name in ("README.md", "CHANGELOG.md", "LICENSE"):
        shutil.copy(ROOT / name, folder)
    for page in folder.rglob("*.md"):
        page.write_text(TABLE_ROW.sub(with_plain_bars, page.read_text("utf-8")), "utf-8")


if __name__ == "__main__":
    stage(Path(sys.argv[1]))
