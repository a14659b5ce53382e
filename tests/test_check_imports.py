"""The check that `make lint` runs refuses what it should."""

import runpy
from pathlib import Path

import pytest

SCRIPT = Path(__file__).parents[1] / ".ci" / "check_imports.py"


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("def f():\n    from package import a", "circle"),
        ("if TYPE_CHECKING:\n    from package.a import A", "circle"),
        ("from package.c import _hidden", "private"),
        ("from numba.core import cgutils", "only"),
        ("from numba import types\nfrom package import c, __version__", None),
    ],
)
def test_faults(code, fault, tmp_path):
    (tmp_path / "package").mkdir()
    for name, source in {"__init__": "", "a": "import package.b", "b": code, "c": ""}.items():
        (tmp_path / "package" / f"{name}.py").write_text(source)
    found = list(runpy.run_path(SCRIPT)["faults_in"](tmp_path))
    assert [fault in each for each in found] == ([True] if fault else [])
