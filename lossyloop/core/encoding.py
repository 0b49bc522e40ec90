"""Results as plain values, for JSON, TOML and msgpack."""

import re
from typing import Any

import msgspec
import tomli_w


class Keyed:
    """A result that can also be read the way its JSON is: `summary["estimate"]["A"]`."""

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]


def to_plain(value: Any) -> Any:
    """Turn structs, dataclasses and arrays into dicts and lists."""
    return msgspec.to_builtins(value, enc_hook=lambda array: array.tolist())


def to_json(value: Any) -> str:
    """Strict JSON: NaN and infinity become null."""
    return msgspec.json.format(msgspec.json.encode(to_plain(value)), indent=0).decode()


def to_toml(tables: Any) -> str:
    """TOML with each row of numbers on one line."""
    numbers = re.compile(r"\[\n((?: +[-+\w.]+,\n)+) *\]")
    text = tomli_w.dumps(to_plain(tables))
    return numbers.sub(lambda row: f"[{' '.join(row[1].split()).rstrip(',')}]", text)
