"""A saved controller: what it has learned, as one versioned JSON file."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from lossyloop.core.errors import InputError
from lossyloop.core.packing import from_packed_json, to_packed_json

FORMAT = 3
FILE_NAME = "controller.json"


def save_checkpoint(path: Path, state: dict[str, Any]) -> None:
    """Whoever reads the file, whenever this is killed, finds the old state or the new one.

    Windows replaces no file that someone has open. The new state then waits beside it.
    """
    draft = path.with_name(path.name + ".draft")
    with draft.open("wb") as file:
        file.write(to_packed_json({"format": FORMAT, "state": state}))
        file.flush()
        os.fsync(file.fileno())
    with suppress(PermissionError):
        draft.replace(_waiting(path)).replace(path)


def _waiting(path: Path) -> Path:
    return path.with_name(path.name + ".new")


def _read_newest(path: Path) -> bytes:
    try:
        return _waiting(path).read_bytes()
    except OSError:
        return path.read_bytes()


def load_checkpoint(path: Path) -> dict[str, Any]:
    """`path` is the file, or the run folder that holds it."""
    path = path / FILE_NAME if path.is_dir() else path
    if not path.is_file():
        raise InputError(
            f"there is no saved controller at {path}; give a run's folder or its {FILE_NAME}"
        )
    try:
        saved = from_packed_json(_read_newest(path))
        if saved["format"] > FORMAT:
            raise InputError(f"{path} has format {saved['format']}; upgrade lossyloop to read it")
        return dict(saved["state"])
    except (msgspec.DecodeError, KeyError, TypeError):
        raise InputError(f"{path} is not a saved controller") from None
