"""Everything public has help(), and every class that a call returns can be imported by name."""

import ast
import dataclasses
import functools
import inspect
import re
from pathlib import Path

import pytest

import betahat as bh
import betahat.sklearn
from betahat.runtime.caching import cached_property

PUBLIC = {name: getattr(bh, name) for name in bh.__all__}
ESTIMATORS = {f"sklearn.{x}": getattr(betahat.sklearn, x) for x in betahat.sklearn.__all__}
EVERYTHING = PUBLIC | ESTIMATORS


def members(thing):
    """Return the function behind each public method and property that betahat defines."""
    found = {}
    for base in reversed(getattr(thing, "__mro__", ())):
        if base.__module__.startswith("betahat"):
            found |= {name: function_behind(each) for name, each in vars(base).items()}
    wanted = [name for name in found if not name.startswith("_")]
    return {name: found[name] for name in wanted if inspect.isfunction(found[name])}


def function_behind(member):
    if isinstance(member, property):
        return member.fget
    if isinstance(member, cached_property | functools.cached_property):
        return member.func
    return getattr(member, "__func__", member)


def mentions(text, word):
    return re.search(rf"\b{word}\b", text or "")


@functools.cache
def own_classes():
    """Return the names of the classes that betahat defines."""
    trees = (ast.parse(path.read_bytes()) for path in Path(bh.__file__).parent.rglob("*.py"))
    return {node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef)}


@pytest.mark.parametrize("name", EVERYTHING)
def test_it_has_an_example(name):
    assert ">>> " in (EVERYTHING[name].__doc__ or "")


@pytest.mark.parametrize("name", EVERYTHING)
def test_its_members_have_docstrings(name):
    thing = EVERYTHING[name]
    assert [each for each in members(thing) if not inspect.getdoc(getattr(thing, each))] == []


@pytest.mark.parametrize("name", PUBLIC)
def test_its_arguments_and_fields_are_described(name):
    thing, wanted = PUBLIC[name], []
    if inspect.isfunction(thing):
        wanted += [(thing, each) for each in inspect.signature(thing).parameters]
    if dataclasses.is_dataclass(thing):
        wanted += [(thing, field.name) for field in dataclasses.fields(thing)]
    wanted += [(thing, field) for field in getattr(thing, "_fields", ())]
    for function in members(thing).values():
        wanted += [(function, each) for each in inspect.signature(function).parameters]
    missing = [
        f"{owner.__name__}: {word}"
        for owner, word in wanted
        if word not in ("self", "cls") and not word.startswith("_")
        if not any(mentions(each.__doc__, word) for each in documented_by(owner, thing))
    ]
    assert missing == []


def documented_by(owner, thing):
    """A class or a method may leave what it inherits to its base's help."""
    if inspect.isclass(owner):
        return owner.__mro__
    inherited = (getattr(base, owner.__name__, None) for base in getattr(thing, "__mro__", ()))
    return [owner, *filter(None, inherited)]


@pytest.mark.parametrize("name", PUBLIC)
def test_the_classes_that_it_returns_are_exported(name):
    functions = {name: PUBLIC[name]} | members(PUBLIC[name])
    hidden = [
        f"{member} -> {word}"
        for member, function in functions.items()
        if inspect.isfunction(function)
        for word in re.findall(r"\w+", str(function.__annotations__.get("return", "")))
        if word in own_classes() and word not in PUBLIC
    ]
    assert hidden == []
