"""`lossyloop scenarios`."""

from typing import Annotated

import typer

from lossyloop import scenarios as built_in
from lossyloop.cli.terminal import JsonFlag, print_json, print_table
from lossyloop.core.errors import InputError

app = typer.Typer()


@app.command(rich_help_panel="Run a loop")
def scenarios(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="The one to print.")] = None,
    json: JsonFlag = False,
) -> None:
    """List the built-in scenarios, or print one to edit."""
    texts = {each: built_in.path(each).read_text("utf-8") for each in built_in.NAMES}
    if name is None:
        rows = [(each, text.partition("\n")[0].lstrip("# ")) for each, text in texts.items()]
        if json:
            print_json([{"name": each, "description": line} for each, line in rows])
        else:
            print_table(rows)
    elif name not in texts:
        from lossyloop.core.section import suggest

        raise InputError(f"there is no built-in scenario {name}; {suggest(name, texts)}")
    elif json:
        import tomllib

        print_json(tomllib.loads(texts[name]))
    else:
        print(texts[name], end="")
