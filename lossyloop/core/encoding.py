"""Results as plain values, for JSON, TOML and msgpack."""

from typing import Any

import msgspec


def to_plain(value: Any) -> Any:
    """Turn structs, dataclasses and arrays into dicts and lists."""
    return msgspec.to_builtins(value, enc_hook=lambda array: array.tolist())


def to_json(value: Any) -> str:
    """Strict JSON: NaN and infinity become null."""
    return msgspec.json.format(msgspec.json.encode(to_plain(value)), indent=0).decode()
