"""Telling the user how a run went."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import typer

from lossyloop.cli.terminal import EXIT_STATUS, print_json, print_table, say

if TYPE_CHECKING:
    from lossyloop.core.messages import PlantInfo
    from lossyloop.results.summary import Summary
    from lossyloop.scenario import Scenario


def warn_past_limit(scenario: "Scenario") -> None:
    from lossyloop.results.stability import LinkRecord, last_losses
    from lossyloop.results.verdict import limit_passed
    from lossyloop.theory.optimum import find_optimum, true_problem

    if true_problem(scenario) and find_optimum(scenario) is None:
        losses = min(last_losses(scenario, LinkRecord(), 0), key=lambda each: each[0])
        why = limit_passed(scenario, *losses) or "the link or the inputs are not enough"
        say(f"warning: {why}: no gain is mean-square stable. Running anyway.")


def announce_tests(
    scenario: "Scenario", saved: dict[str, Any] | None, greeted: "PlantInfo | None" = None
) -> None:
    """Before anything moves, say how far and for how long a blind start may test the plant.

    A plant that was started apart has `greeted` the controller with its own limits and period.
    """
    settings, plant = scenario.controller, greeted or scenario.plant
    if not settings.starts_blind or (saved and saved.get("mode", "learned") == "learned"):
        return
    limits, ranges = plant.actuation, []
    for j, signal in enumerate(scenario.plant.actuators):
        safe, reach = limits.safe_input[j], settings.max_test_input[j]
        low, high = max(safe - reach, limits.input_min[j]), min(safe + reach, limits.input_max[j])
        ranges.append(f"{signal.name} from {low:g} to {high:g} {signal.unit}".strip())
    wait = settings.response_ticks(plant.period_s)
    wait_text = f"{wait * plant.period_s:g} s" if plant.period_s else f"{wait:g} ticks"
    say(
        f"Starting with small test moves. They may grow to take {', '.join(ranges[:4])} "
        f"(max_test_input). With no response in {wait_text}, the run trips (response_timeout_s)."
    )


def conclude(summary: "Summary", folder: Path, json: bool, *, report: bool = False) -> NoReturn:
    """Print the summary, write the `report`, and exit with the status that the run calls for."""
    from lossyloop.results.wording import summary_lines

    if json or summary.reason:
        say(summary.verdict)
    else:
        print(summary.verdict, flush=True)
    for note in summary.notes:
        say(f"note: {note}")
    path = _write_report(folder) if report and summary.steps else None
    if json:
        print_json(summary)
        say(f"The run is in {folder}")
    else:
        print_table(
            [*summary_lines(summary), ("report" if path else "record", str(path or folder))]
        )
    raise typer.Exit(EXIT_STATUS[summary.status])


def _write_report(folder: Path) -> Path | None:
    from lossyloop.report import write_report

    try:
        return write_report(folder)
    except OSError as error:
        say(f"warning: the report could not be written: {error}")
        return None
