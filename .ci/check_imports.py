"""Refuse an import circle, an import of a private name, and Numba's internals outside their fence.

Imports inside functions and under TYPE_CHECKING count. `lint-imports` checks the layers, and
ruff's SLF001 the private members of objects.
"""

import ast
import graphlib
import sys
from pathlib import Path

SOURCE = Path(__file__).parents[1] / "src"
FENCE = "betahat.numerics.numba_internals"
INTERNALS = ("numba.core.", "numba.np.", "llvmlite.binding.")


def modules_in(source):
    """Return the path of each module, by its dotted name."""
    return {
        ".".join(path.relative_to(source).with_suffix("").parts).removesuffix(".__init__"): path
        for path in sorted(source.rglob("*.py"))
    }


def imports_of(path):
    """Yield the full dotted name of each thing that the file imports."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{each.name}" for each in node.names)


def faults_in(source):
    modules = modules_in(source)
    graph = graphlib.TopologicalSorter()
    for module, path in modules.items():
        for name in imports_of(path):
            home = name if name in modules else name.rpartition(".")[0]
            if home in modules:
                graph.add(module, home)
            if any(part.startswith("_") and not part.endswith("__") for part in name.split(".")):
                yield f"{module} imports {name}, which is private."
            if f"{name}.".startswith(INTERNALS) and module != FENCE:
                yield f"{module} imports {name}, which only {FENCE} may."
    try:
        graph.prepare()
    except graphlib.CycleError as error:
        yield "These import each other in a circle: " + " → ".join(reversed(error.args[1]))


if __name__ == "__main__":
    sys.exit("\n".join(faults_in(SOURCE)) or None)
