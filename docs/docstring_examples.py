"""Let the site show a docstring's example as code, which Griffe does only under "Examples:"."""

from typing import Any

import griffe


class DocstringExamples(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **details: Any) -> None:
        if obj.docstring:
            obj.docstring.value = obj.docstring.value.replace("\nExample:\n", "\nExamples:\n")
