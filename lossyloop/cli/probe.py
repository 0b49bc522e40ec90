"""`lossyloop probe`: list the serial ports, or check a board."""

import math
from typing import TYPE_CHECKING, Annotated

import typer

from lossyloop.cli.terminal import JsonFlag, print_json, print_table, say

if TYPE_CHECKING:
    from lossyloop.plant.serial.probe import Findings

app = typer.Typer()


@app.command()
def probe(
    port: Annotated[str | None, typer.Argument(help="A device path or a pyserial URL.")] = None,
    baud: Annotated[int, typer.Option(min=300, max=12_000_000, help="As in the sketch.")] = 115_200,
    as_json: JsonFlag = False,
) -> None:
    """List the serial ports, or check the board on one. No actuator moves."""
    if port is None:
        return _show_ports(as_json)
    from lossyloop.plant.serial.probe import probe_board

    findings = probe_board(port, baud)
    return print_json(findings) if as_json else _show_board(findings)


def _show_ports(as_json: bool) -> None:
    from lossyloop.plant.serial.ports import list_ports

    keys = ("port", "description", "serial_number")
    ports = [(found.device, found.description, found.serial_number) for found in list_ports()]
    if as_json:
        print_json([dict(zip(keys, port, strict=True)) for port in ports])
    elif ports:
        print_table(([cell or "" for cell in port] for port in ports), keys)
    else:
        say("No serial ports. Plug a board in, or start emulate-board and name its port.")


def _describe_actuator(actuator: dict[str, object]) -> str:
    slew = "no slew limit" if actuator["slew"] == math.inf else "slew limit {slew:g} a second"
    return ("{name}: {lowest} to {highest} {unit}, safe at {safe}, " + slew).format_map(actuator)


def _show_board(found: "Findings") -> None:
    trips = ", ".join(f"{name} {ms:.1f} ms" for name, ms in found.round_trip_ms.items())
    print_table(
        [
            ("board", f"{found.name} on {found.port} at {found.baud} baud"),
            ("protocol", f"version {found.protocol_version}"),
            *(("sensor", "{name}: {value:g} {unit}".format_map(s)) for s in found.sensors),
            *(("actuator", _describe_actuator(a)) for a in found.actuators),
            ("command timeout", f"at most {found.max_timeout_s:g} s"),
            ("round trip", f"{trips} ({found.wire_ms:.1f} ms on the wire)"),
            ("highest safe rate", f"{found.max_rate_hz:.3g} Hz"),
        ]
    )
    if found.advice:
        print(found.advice)
