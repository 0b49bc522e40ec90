"""`lossyloop identify`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lossyloop.cli.terminal import JsonFlag, print_json, print_table, say

if TYPE_CHECKING:
    from lossyloop.data.identification.fit import Fit

app = typer.Typer()


@app.command()
def identify(
    file: Annotated[Path, typer.Argument(help="A table with a row a tick, or a run's folder.")],
    states: Annotated[str | None, typer.Option(help="The sensors' columns, as a,b or 2,3.")] = None,
    inputs: Annotated[str | None, typer.Option(help="The applied inputs' columns.")] = None,
    time: Annotated[
        str | None, typer.Option(help="The column of times or ticks, or none. Default: by name.")
    ] = None,
    period: Annotated[
        float | None, typer.Option(help="Seconds in a tick. Default: from the times.")
    ] = None,
    decimal: Annotated[
        str | None, typer.Option(help="The decimal mark, where the file leaves it in doubt.")
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(help="Write a scenario that starts from the fit to this new file."),
    ] = None,
    plot: Annotated[
        Path | None, typer.Option(help="Draw the model against the data, as PNG, SVG or PDF.")
    ] = None,
    drop_rate: Annotated[
        float | None, typer.Option(help="The drop rate that the scenario is made for.")
    ] = None,
    json: JsonFlag = False,
) -> None:
    """Fit a linear model with lags and dead time to logged data, and tune a PID for it."""
    from lossyloop.core.encoding import to_plain
    from lossyloop.data.identification import fit as fitting

    fit = fitting.identify(file, states, inputs, time=time, period_s=period, decimal=decimal)
    if json:
        print_json(to_plain(fit) | {"pid": to_plain(fit.pid)})
    else:
        _show(fit)
    for note in fit.notes:
        say(note)
    if plot is not None:
        fit.plot(plot)
        say(f"Wrote {plot}.")
    if out is not None:
        from lossyloop.data.identification.starter import write_scenario

        write_scenario(fit, out, drop_rate)
        say(f"Wrote {out}. Before it runs a rig, check the keys that its first lines name.")
        for name, low, high in zip(fit.inputs, fit.input_min, fit.input_max, strict=True):
            if not low <= 0 <= high:
                safe = min(low, high, key=abs)
                say(f"{name} is never 0 in the log, so its safe_input is {safe:.4g}: it stays on.")


def _show(fit: "Fit") -> None:
    from lossyloop.data.identification.summary import sections

    for index, (text, header, rows) in enumerate(sections(fit)):
        print("\n" * (index > 0) + text + "\n" * bool(rows))
        if rows:
            print_table(rows, header)
