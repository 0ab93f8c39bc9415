"""Decodes the Parquet file on its standard input with pyarrow, in place of starling-parquet.

It runs as a process of its own, and writes the values that models/data/formats/parquet_rows.h describes.
"""

import json
import struct
import sys
from typing import Any

VERSION = 2
NULL, INTEGER, NUMBER, TEXT, LIST, LIST_END, ROW, END, FAULT, PATH = (bytes([n]) for n in range(10))


def text(content: str | bytes, tag: bytes = TEXT) -> bytes:
    data = content.encode() if isinstance(content, str) else content
    return tag + struct.pack("=Q", len(data)) + data


def kind_of(column_type: Any) -> str:
    import pyarrow as pa

    column_type = getattr(column_type, "storage_type", column_type)
    if pa.types.is_dictionary(column_type):
        return "category"
    if isinstance(column_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        is_readable = kind_of(column_type.value_type) not in ("image", "unreadable")
        return "list" if is_readable else "unreadable"
    is_record = pa.types.is_struct(column_type)
    if is_record and column_type.get_field_index("bytes") >= 0:
        column_type = column_type.field("bytes").type
    if column_type in (pa.binary(), pa.large_binary(), pa.binary_view()):
        return "image"
    return "unreadable" if is_record or pa.types.is_nested(column_type) else "plain"


def encoded(value: Any, is_in_list: bool = False) -> bytes:
    if value is None:
        return NULL
    if isinstance(value, int) and value < 2**63:
        return INTEGER + struct.pack("=q", value)
    if isinstance(value, float):
        return NUMBER + struct.pack("=d", value)
    if isinstance(value, list):
        items = b"".join(encoded(item, True) for item in value)
        return items if is_in_list else LIST + items + LIST_END
    if isinstance(value, dict):
        is_path = value["bytes"] is None and value.get("path") is not None
        return text(value["path"], PATH) if is_path else encoded(value["bytes"])
    return text(value if isinstance(value, bytes) else str(value))


def values_of(column: Any) -> list[Any]:
    import pyarrow as pa

    column = getattr(column, "storage", column)
    if kind_of(column.type) == "unreadable":
        return [None] * len(column)
    if pa.types.is_float16(column.type):
        column = column.cast(pa.float64())
    return list(column.to_pylist())


def write_table() -> None:
    import pyarrow.parquet

    file = pyarrow.parquet.ParquetFile("/dev/stdin", page_checksum_verification=True)
    schema = file.schema_arrow
    head = {
        "version": VERSION,
        "huggingface": (schema.metadata or {}).get(b"huggingface", b"").decode(errors="replace"),
        "columns": [{"name": f.name, "type": str(f.type), "kind": kind_of(f.type)} for f in schema],
    }
    write = sys.stdout.buffer.write
    write(text(json.dumps(head)))
    rows = 0
    for batch in file.iter_batches(1024):
        batch.validate(full=True)
        rows += batch.num_rows
        for row in zip(*map(values_of, batch.columns), strict=True):
            write(ROW + b"".join(map(encoded, row)))
    if rows != file.metadata.num_rows:
        raise ValueError("it does not have the rows that its footer claims")
    write(END)


if __name__ == "__main__":
    try:
        write_table()
    except ModuleNotFoundError:
        sys.stdout.buffer.write(text("reading Parquet needs: pip install pyarrow", FAULT))
    except Exception as error:
        sys.stdout.buffer.write(text(str(error), FAULT))
