"""Let commands share options: a parameter whose type is a dataclass stands for its fields."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    own = inspect.signature(command).parameters.values()
    groups: dict[str, Any] = {
        each.name: each.annotation for each in own if is_dataclass(each.annotation)
    }
    fields = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [field for each in own for field in fields.get(each.name, {"": each}).values()]

    @functools.wraps(command)
    def flattened(**given: Any) -> None:
        for name, group in groups.items():
            given[name] = group(**{field: given.pop(field) for field in fields[name]})
        command(**given)

    keywords = [each.replace(kind=each.KEYWORD_ONLY) for each in flat]
    vars(flattened)["__signature__"] = inspect.Signature(keywords)
    flattened.__annotations__ = {each.name: each.annotation for each in flat}
    return flattened
