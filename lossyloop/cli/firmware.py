"""`lossyloop firmware`: write out the sketches, their library and the emulator."""

from collections.abc import Iterator
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Annotated

import typer

from lossyloop.cli.terminal import JsonFlag, print_json, say
from lossyloop.core.errors import InputError

app = typer.Typer()

SCRIPT = "emulate-board"


@app.command()
def firmware(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write them.")],
    as_json: JsonFlag = False,
) -> None:
    """Write out the Arduino sketches, their library and the board emulator. Your edits are kept."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; name a folder")
    written, kept = [], []
    for name in (SCRIPT, "emulator", "firmware"):
        for path, content in _sources(files("lossyloop.deploy") / name, folder / name):
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content)
                written.append(str(path))
            elif path.read_bytes() != content:
                kept.append(str(path))
                say(f"Kept {path}, which differs from this version's. Remove it to get that one.")
    if str(script := folder / SCRIPT) in written:
        script.chmod(0o755)
    if as_json:
        print_json({"written": written, "kept": kept})
    else:
        print(f"Wrote {len(written)} files. Start from {folder / 'firmware/my_rig/my_rig.ino'}")


def _sources(source: Traversable, target: Path) -> Iterator[tuple[Path, bytes]]:
    if source.is_file():
        yield target, source.read_bytes()
    else:
        for child in source.iterdir():
            yield from _sources(child, target / child.name)
