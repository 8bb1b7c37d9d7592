"""Tables of features, with one row a sample: read from files, and told from other columns."""

from prostate_da.tables.columns import is_feature
from prostate_da.tables.reading import read_table

__all__ = ["is_feature", "read_table"]
