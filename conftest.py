"""Set-up for the examples in docstrings, which run with the tests."""

import shutil
from importlib import resources

import pytest


@pytest.fixture(autouse=True)
def _folder_for_examples(request):
    """Run each example in a temporary folder that holds homes.csv."""
    if isinstance(request.node, pytest.DoctestItem):
        folder = request.getfixturevalue("tmp_path")
        shutil.copy(resources.files("betahat") / "simulated_homes.csv", folder / "homes.csv")
        request.getfixturevalue("monkeypatch").chdir(folder)
