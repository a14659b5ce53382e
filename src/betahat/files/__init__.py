"""Files as people save them, read in batches of typed rows."""

from betahat.files.batching import lazy_batches
from betahat.files.file import File
from betahat.files.typed_table import column_positions, index_names, without_marks

__all__ = [
    "File",
    "column_positions",
    "index_names",
    "lazy_batches",
    "without_marks",
]
