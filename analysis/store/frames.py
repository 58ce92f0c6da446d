"""The small tables that sum up many runs, each in one Parquet file."""

from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from .files import DamageError
from .seals import BLANK_SEAL, read_sealed, write_sealed


def write_table(file: Path, table: pd.DataFrame) -> None:
    """Parquet cannot mix numbers and text in a column, so such a column becomes text."""
    mixed = [name for name in table.columns if table[name].dtype == object]
    table = table.assign(**{name: table[name].map(str, na_action="ignore") for name in mixed})
    rows, written = pa.Table.from_pandas(table, preserve_index=False), pa.BufferOutputStream()
    with pq.ParquetWriter(written, rows.schema) as writer:
        writer.write_table(rows)
        writer.add_key_value_metadata({"seal": BLANK_SEAL})
    write_sealed(file, written.getvalue().to_pybytes())


def read_table(file: Path, sealed: bool) -> pd.DataFrame:
    """Raises `DamageError` if it cannot be read, or fails the seal that it has or must have."""
    content = read_sealed(file, sealed)
    try:
        return pd.read_parquet(pa.BufferReader(content))
    except (ValueError, OSError) as error:
        raise DamageError(f"{file} is missing or damaged ({error})") from None
