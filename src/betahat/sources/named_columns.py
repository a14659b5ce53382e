"""The columns of X as a table with names, for the options that need a formula."""

from betahat.formula.learning import row_label_columns
from betahat.sources.options import DataOptions
from betahat.sources.tables import FrameTable, Table


def renamed(table: Table, options: DataOptions) -> Table:
    """Return a frame's columns under the names that the user gave them, if any."""
    if not isinstance(table, FrameTable) or options.names is None:
        return table
    labels = {*row_label_columns(table.names), *table.index_columns}
    own = [name for name in table.names if name not in labels] or table.names  # a bare series
    options.check_name_count(len(own))
    former = dict(zip(options.names, own, strict=True))
    return FrameTable(options.names, table.height, lambda x: table.fetch(former[x]), table.index)
