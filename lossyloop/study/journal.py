"""A study's folder: what the study is, and the result of each job that is done.

`results.jsonl` only grows. Each entry begins with its line break, so one that a kill cut short
spoils no other: it is passed over, and its job is done again.
"""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeAlias

import msgspec
import numpy as np
from numpy.typing import NDArray

from lossyloop.core.encoding import to_json, to_plain
from lossyloop.core.errors import InputError
from lossyloop.core.version import __version__

Result: TypeAlias = dict[str, Any]

_decode_number = msgspec.json.Decoder(tuple[int, msgspec.Raw]).decode


def entry(job: int, result: Result) -> bytes:
    return b"\n" + msgspec.json.encode((job, to_plain(result)))


class Journal:
    def __init__(self, folder: Path, definition: Mapping[str, Any]) -> None:
        """Start a study in a new folder, or take up the same one where it stopped."""
        self.path, mark = folder / "results.jsonl", folder / "study.json"
        text = to_json({**definition, "version of lossyloop": __version__})
        if mark.is_file() and self.path.is_file():
            _require_same(folder, mark.read_bytes(), text)
            return
        if folder.exists() and (not folder.is_dir() or set(folder.iterdir()) - {mark}):
            raise InputError(f"{folder} is not empty, and holds no study; choose another --out")
        folder.mkdir(parents=True, exist_ok=True)
        mark.write_text(text + "\n", "utf-8")
        self.path.touch()

    def append(self, entries: bytes) -> None:
        with self.path.open("ab") as file:
            file.write(entries)

    def missing(self, count: int) -> NDArray[np.intp]:
        """Which of the first `count` jobs are still to do."""
        return np.flatnonzero(self._offsets(count) < 0)

    def results(self, count: int) -> Iterator[Result]:
        """In the jobs' order, so that what is made of them does not depend on who did them."""
        with self.path.open("rb") as file:
            for offset in self._offsets(count):
                file.seek(offset)
                yield msgspec.json.decode(file.readline())[1]

    def _offsets(self, count: int) -> NDArray[np.int64]:
        offsets, offset = np.full(count, -1, np.int64), 0
        with self.path.open("rb") as file:
            for line in file:
                try:
                    job = _decode_number(line)[0]
                except msgspec.DecodeError:
                    job = -1
                if 0 <= job < count:
                    offsets[job] = offset
                offset += len(line)
        return offsets


def _require_same(folder: Path, stored: bytes, wanted: str) -> None:
    try:
        before = msgspec.json.decode(stored, type=dict[str, Any])
    except msgspec.DecodeError:
        raise InputError(f"{folder / 'study.json'} is damaged; choose another --out") from None
    now = msgspec.json.decode(wanted)
    if changed := [key for key in before | now if before.get(key) != now.get(key)]:
        raise InputError(
            f"{folder} holds a different study (changed: {', '.join(changed)}); "
            "resume it as it was, or choose another --out"
        )
