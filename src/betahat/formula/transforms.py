"""The table of transforms. A new one is a subclass of `Variable` and an entry here."""

from betahat.formula.factors import Cut, Indicators
from betahat.formula.polynomials import Center, Polynomial, Scale
from betahat.formula.splines import BasisSpline, NaturalSpline
from betahat.formula.syntax import Node
from betahat.formula.variables import Factor, Variable

TRANSFORMS: dict[str, type[Variable]] = {
    **dict.fromkeys(Factor.FUNCTIONS, Factor),
    "center": Center,
    "scale": Scale,
    "poly": Polynomial,
    "ns": NaturalSpline,
    "bs": BasisSpline,
    "cut": Cut,
    "i": Indicators,
}


def transform_of(node: Node) -> Variable | None:
    """Return the transform that `node` calls, if it calls one."""
    if node.kind == "call" and node.value in TRANSFORMS:
        return TRANSFORMS[node.value].read(node)
    return None


def operands_of(node: Node) -> tuple[Node, ...]:
    """Return a node's children, without those that are a transform's options."""
    transform = transform_of(node)
    return transform.operands if transform else node.children


def walk(node: Node) -> list[Node]:
    """Return a node and all that it is computed from, inner ones first."""
    return [*(inner for operand in operands_of(node) for inner in walk(operand)), node]


def columns_in(*nodes: Node) -> list[str]:
    """Return the columns of the data that the nodes use, each once."""
    names: list[str] = []
    for node in nodes:
        names += [node.value] if node.kind == "name" else columns_in(*operands_of(node))
    return list(dict.fromkeys(names))


def transforms_to_learn(*nodes: Node) -> dict[str, Variable]:
    """Return, by their text, the transforms that have constants, however deep they lie."""
    found = (transform_of(each) for node in nodes if node.children for each in walk(node))
    return {each.node.text: each for each in found if each and each.constant_count}
