"""Arrow's values as the plain ones that JSON Lines would give, the same whether or not pandas is installed."""

import datetime
import json
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from tokmill.core.base.fields import Row

SPARSE = {b"tokmill": b"sparse"}  # in a schema's metadata: a null stands for a key that the record lacks
_NEVER_NULL = "chat_template_kwargs"  # TRL fails on a null there, so {} stands for its lack

Mend = Callable[[Any], Any]


def rows_of(table: Any) -> list[Row]:
    """Return a table's rows as dicts. Raise ValueError or OverflowError for a value that Python cannot hold."""
    is_sparse = SPARSE.items() <= (table.schema.metadata or {}).items()
    plain, mend = _plan(pa.struct(table.schema), is_sparse)
    if mend is None:
        return list(table.to_pylist())
    rows = list(map(mend, table.cast(pa.schema(plain)).to_pylist()))
    for row in rows if is_sparse else ():
        if row.get(_NEVER_NULL) == {}:
            del row[_NEVER_NULL]
    return rows


def _plan(kind: Any, is_sparse: bool) -> tuple[Any, Mend | None]:
    """Return the type to cast a value to, and the function that then converts it, if one is needed."""
    if isinstance(kind, pa.JsonType):
        return kind.storage_type, _from_json
    if getattr(kind, "unit", None) == "ns":
        return pa.int64(), lambda count: _from_nanoseconds(count, kind)
    if pa.types.is_struct(kind):
        plans = [_plan(field.type, is_sparse) for field in kind]
        mends = {field.name: mend for field, (_, mend) in zip(kind, plans, strict=True) if mend}
        plain = pa.struct([field.with_type(each) for field, (each, _) in zip(kind, plans, strict=True)])
        if mends or is_sparse:
            return plain, lambda row: {
                key: _mended(mends.get(key), held) for key, held in row.items() if held is not None or not is_sparse
            }
    elif pa.types.is_map(kind):
        plain, mend = _plan(kind.item_type, is_sparse)
        if mend:
            return pa.map_(kind.key_type, plain), lambda pairs: [(key, _mended(mend, held)) for key, held in pairs]
    elif pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        plain, mend = _plan(kind.value_type, is_sparse)
        if mend:
            return pa.large_list(plain), lambda items: [_mended(mend, item) for item in items]
    return kind, None


def _mended(mend: Mend | None, value: Any) -> Any:
    return value if mend is None or value is None else mend(value)


def _from_json(text: str) -> Any:
    try:
        value = json.loads(text)
        if "\\ud" in text or "\\uD" in text:
            json.dumps(value, ensure_ascii=False).encode()  # raises on a lone surrogate
    except RecursionError:
        raise ValueError("its JSON is nested too deeply") from None
    return value


def _from_nanoseconds(count: int, kind: Any) -> Any:
    """Convert a count of nanoseconds to Python's own type where that holds it, or else to ISO 8601 text."""
    micro, nano = divmod(count, 1000)
    span = datetime.timedelta(microseconds=micro)
    if pa.types.is_duration(kind):
        return f"{'-' * (count < 0)}PT{abs(count) // 10**9}.{abs(count) % 10**9:09}S" if nano else span
    moment = datetime.datetime(1970, 1, 1) + span
    if getattr(kind, "tz", None):
        moment = moment.replace(tzinfo=datetime.UTC).astimezone(pa.lib.string_to_tzinfo(kind.tz))
    value = moment if pa.types.is_timestamp(kind) else moment.time()
    if not nano:
        return value
    whole, _, rest = value.isoformat(timespec="microseconds").partition(".")
    return f"{whole}.{rest[:6]}{nano:03}{rest[6:]}"
