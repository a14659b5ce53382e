"""The reference data that is kept beside the repository, not in it."""

import json
import os
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parents[2] / "shared"


def path(name):
    """Return a shared file. Where it is absent the test skips, except in CI."""
    if not (FOLDER / name).exists():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"../shared/{name} is absent")
    return FOLDER / name


def data(name):
    return path(f"reference/data/{name}")


def load(name):
    return json.loads(path(name).read_text())
