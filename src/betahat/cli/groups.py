"""Let commands share options: a parameter whose type is a dataclass stands for its fields."""

import functools
import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from typing import Any

from typer.core import TyperCommand


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """A group's docstring heads its options in the help."""
    groups: dict[str, Any] = {}  # the dataclass of each parameter that has one
    headings: dict[str, str] = {}
    flat: list[inspect.Parameter] = []
    for parameter in inspect.signature(command).parameters.values():
        if is_dataclass(parameter.annotation):
            group: Any = parameter.annotation
            groups[parameter.name] = group
            fields = inspect.signature(group).parameters
            flat += fields.values()
            headings |= dict.fromkeys(fields, group.__doc__ or "")
        else:
            flat.append(parameter)

    @functools.wraps(command)
    def flattened(**given: Any) -> None:
        for name, group in groups.items():
            fields = inspect.signature(group).parameters
            given[name] = group(**{field: given.pop(field) for field in fields})
        command(**given)

    keywords = [each.replace(kind=each.KEYWORD_ONLY) for each in flat]
    vars(flattened).update(__signature__=inspect.Signature(keywords), headings=headings)
    flattened.__annotations__ = {each.name: each.annotation for each in flat}
    return flattened


class GroupedCommand(TyperCommand):
    """Lists options under their groups' headings, which Typer does only in Rich's slow boxes."""

    def collect_usage_pieces(self, ctx: Any) -> list[str]:
        arguments = [each for each in self.params if each.param_type_name == "argument"]
        return [*(str(each.metavar) for each in arguments), "[OPTIONS]"]

    def format_options(self, ctx: Any, formatter: Any) -> None:
        headings = vars(self.callback)["headings"]
        sections: dict[str, list[tuple[str, str]]] = {}
        parameter: Any
        for parameter in self.get_params(ctx):
            if getattr(parameter, "hidden", False):  # it is there only to explain its refusal
                continue
            if parameter.param_type_name == "argument":
                heading, entry = "Arguments", (parameter.metavar, parameter.help)
            else:
                heading = headings.get(parameter.name, "Options")
                entry = parameter.get_help_record(ctx)
            sections.setdefault(heading, []).append((entry[0].ljust(23), entry[1]))
        for heading, entries in sections.items():
            with formatter.section(heading):
                formatter.write_dl(entries, col_max=23)
