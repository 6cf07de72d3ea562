"""Writes designs as Parquet, and reads them back."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from perfmodel.core.errors import InputError, refuse_unknown
from perfmodel.engine.commands import RESOURCES
from perfmodel.formats.documents import FORMAT_VERSION


def write_designs(columns: Mapping[str, np.ndarray], variants: Sequence[Mapping[str, str]], path: Path) -> None:
    """The column `variant` becomes one for each choice. Numbers get no statistics, nulls or dictionary, which is
    several times faster. LZ4 takes less time than writing the bytes that it saves. Each page gets a checksum.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    named = {}
    for name in variants[0]:
        options, of_variant = np.unique([each[name] for each in variants], return_inverse=True)
        named[name] = _names(of_variant.astype(np.int32)[columns["variant"]], options.tolist())
    arrays = named | {name: _numbers(values) for name, values in columns.items() if name != "variant"}
    arrays["bottleneck"] = _names(columns["bottleneck"], list(RESOURCES))
    fields = [pa.field(name, array.type, nullable=False) for name, array in arrays.items()]
    pq.write_table(
        pa.table(arrays, pa.schema(fields, metadata={"perfmodel.format_version": str(FORMAT_VERSION)})),
        path,
        compression="lz4",
        write_batch_size=2**16,
        use_dictionary=[*named, "bottleneck"],
        write_statistics=False,
        write_page_checksum=True,
    )


def read_designs(path: Path, remedy: str, columns: Sequence[str] | None = None) -> Any:
    """A `pyarrow.Table`, or a refusal that ends in `remedy` if the file is damaged.

    Older results have no checksums, and their pages are read unchecked.
    """
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            refuse_unknown("column", columns or (), file.schema_arrow.names)
            table = file.read(columns)
            if table.num_rows == file.metadata.num_rows:
                return table
    except (OSError, UnicodeError, pa.ArrowException):
        pass
    raise InputError(f"{path} is missing or damaged. {remedy}")


def _numbers(values: np.ndarray) -> Any:
    """`pyarrow.array` would import pandas, where that is installed, which takes longer than a short sweep."""
    import pyarrow as pa

    data = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(data)])


def _names(indices: np.ndarray, names: Sequence[str]) -> Any:
    import pyarrow as pa

    texts = [name.encode() for name in names]
    buffers = [None, *map(pa.py_buffer, (np.cumsum([0, *map(len, texts)], dtype=np.int32), b"".join(texts)))]
    return pa.DictionaryArray.from_arrays(_numbers(indices), pa.Array.from_buffers(pa.string(), len(texts), buffers))
