"""The small tables that sum up many runs, each in one Parquet file."""

from pathlib import Path

import pandas as pd

from .files import DamageError, whole_file


def write_table(file: Path, table: pd.DataFrame) -> None:
    """Parquet cannot mix numbers and text in a column, so such a column becomes text."""
    mixed = [name for name in table.columns if table[name].dtype == object]
    table = table.assign(**{name: table[name].map(str, na_action="ignore") for name in mixed})
    with whole_file(file) as opened:
        table.to_parquet(opened, index=False)


def read_table(file: Path) -> pd.DataFrame:
    """Raises `DamageError` if it cannot be read."""
    try:
        return pd.read_parquet(file)
    except (ValueError, OSError) as error:
        raise DamageError(f"{file} is missing or damaged ({error})") from None
