"""`lossyloop keys`."""

from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer()


@app.command(rich_help_panel="Run one process of a loop")
def keys(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to put them.")] = Path(
        "keys"
    ),
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[ROLE]...", help="Only these, such as plant.")
    ] = None,
) -> None:
    """Make the key pairs that a loop across hosts needs."""
    from lossyloop.core.transport.keys import ROLES, make_keys

    make_keys(folder, names or ROLES)
    print(f"Made keys for {', '.join(names or ROLES)}. Pass --keys {folder} to each process.")
    print("A host needs its own .key_secret, and the .key of each process that it talks to.")
