"""R's answers: ours in stored/, and those for published data where ../shared is present."""

import json
from pathlib import Path

import numpy as np
import pytest

from tests import shared

STORED = Path(__file__).parent / "stored"


def stored(file, section):
    """Return the cases by name. In each, `data` is the path of its table."""
    return _read(STORED / file, section, STORED)


def cases(file, section):
    """Return a pytest parameter for each stored case, and for each published one that is here."""
    found = [pytest.param(case, id=name) for name, case in stored(file, section).items()]
    folder = shared.FOLDER / "reference"
    if folder.exists():
        published = _read(folder / "expected" / file, section, folder / "data")
        found += [pytest.param(case, id=f"published-{name}") for name, case in published.items()]
    return found


def agree(found, expected, rtol=1e-9):
    """Compare with R's numbers, in which None is NA."""
    np.testing.assert_allclose(np.array(found, float), np.array(expected, float), rtol=rtol)


def _read(path, section, tables):
    found = json.loads(path.read_text())[section]
    return {name: case | {"data": tables / case["data"]} for name, case in found.items()}
