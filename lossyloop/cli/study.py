"""`lossyloop study`: compare bandit and MDP learners, on the machinery of `sweep`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from lossyloop.cli import sweep
from lossyloop.cli.options import NoReport
from lossyloop.cli.terminal import JsonFlag, print_json, print_table, progress_bar, say

if TYPE_CHECKING:
    from lossyloop.study.bandits import DecisionProblem

app = typer.Typer()
studies = typer.Typer(no_args_is_help=True, help="Compare bandit or MDP learners.")
app.add_typer(studies, name="study", rich_help_panel=sweep.PANEL)

TEN_ARMS = "0.61,0.62,0.63,0.64,0.65,0.66,0.67,0.68,0.69,0.70"

Learners = Annotated[str | None, typer.Option(metavar="A,B", help="All of them by default.")]
Steps = Annotated[int, typer.Option(metavar="N", help="How many decisions in each run.")]
Exploration = Annotated[
    float, typer.Option(metavar="X", help="Multiplies each learner's α, width or spread.")
]


@studies.command()
def bandit(
    means: Annotated[str, typer.Option(metavar="A,B", help="Each arm's mean reward.")] = TEN_ARMS,
    rewards: Annotated[
        str, typer.Option(metavar="FAMILY", help="bernoulli, gaussian (unit noise) or exponential.")
    ] = "bernoulli",
    learners: Learners = None,
    steps: Steps = 100_000,
    seeds: sweep.Seeds = 100,
    exploration: Exploration = 1.0,
    workers: sweep.Workers = None,
    scheduler: sweep.Scheduler = None,
    out: sweep.StudyFolder = None,
    no_report: NoReport = False,
    json: JsonFlag = False,
) -> None:
    """Multi-armed bandits: rbmle, rbmle-standard, thompson, kl-ucb and ucb1."""
    from lossyloop.study.bandits import Arms

    problem = Arms(sweep.numbers(means, "--means"), rewards)
    _compare(problem, learners, steps, seeds, exploration, workers, scheduler, out, no_report, json)


@studies.command()
def linear_bandit(
    arms: Annotated[int, typer.Option(metavar="N", help="How many arms.")] = 10,
    features: Annotated[int, typer.Option(metavar="N", help="The length of a context.")] = 3,
    static: Annotated[bool, typer.Option("--static", help="Each arm keeps its context.")] = False,
    learners: Learners = None,
    steps: Steps = 30_000,
    seeds: sweep.Seeds = 50,
    exploration: Exploration = 1.0,
    workers: sweep.Workers = None,
    scheduler: sweep.Scheduler = None,
    out: sweep.StudyFolder = None,
    no_report: NoReport = False,
    json: JsonFlag = False,
) -> None:
    """Linear contextual bandits: rbmle, ucb, gp-ucb and thompson."""
    from lossyloop.study.bandits import LinearArms

    problem = LinearArms(arms, features, static)
    _compare(problem, learners, steps, seeds, exploration, workers, scheduler, out, no_report, json)


@studies.command()
def mdp(
    kind: Annotated[
        str, typer.Option("--problem", metavar="KIND", help="random, sparse or riverswim.")
    ] = "random",
    states: Annotated[int, typer.Option(metavar="N", help="How many states.")] = 20,
    actions: Annotated[
        int | None, typer.Option(metavar="N", help="As many as states; 2 for riverswim.")
    ] = None,
    learners: Learners = None,
    steps: Steps = 100_000,
    seeds: sweep.Seeds = 20,
    exploration: Exploration = 1.0,
    workers: sweep.Workers = None,
    scheduler: sweep.Scheduler = None,
    out: sweep.StudyFolder = None,
    no_report: NoReport = False,
    json: JsonFlag = False,
) -> None:
    """Tabular MDPs: rbmle, rbmle-standard, ucrl2 and tsde (or thompson)."""
    from lossyloop.study.bandits import Mdps

    problem = Mdps(kind, states, actions)
    _compare(problem, learners, steps, seeds, exploration, workers, scheduler, out, no_report, json)


def _compare(
    problem: "DecisionProblem",
    learners: str | None,
    steps: int,
    seeds: int,
    exploration: float,
    workers: int | None,
    scheduler: str | None,
    out: Path | None,
    no_report: bool,
    json: bool,
) -> None:
    from lossyloop.core.jit import announce_compilation
    from lossyloop.results.folder import default_folder, new_run_id
    from lossyloop.study.decisions import COLUMNS, DecisionStudy, table_rows, write_runs
    from lossyloop.study.runner import run_jobs

    announce_compilation(say)
    names = None if learners is None else sweep.split_list(learners)
    study = DecisionStudy(problem, names, steps, seeds, exploration)
    folder = out or default_folder(f"study-{new_run_id()}")
    with sweep.resumable(folder), progress_bar("runs", study.count) as progress:
        results = run_jobs(study, folder, workers=workers, scheduler=scheduler, progress=progress)
        standings = study.standings(results)
    write_runs(folder / "runs.csv", standings)
    if json:
        print_json([each.summary() for each in standings])
    else:
        print_table(table_rows(standings), COLUMNS)
    if no_report:
        say(f"The results are in {folder}")
        return
    from lossyloop.report.page import write_page
    from lossyloop.study.decisions_page import decisions_page

    say(f"The report is {write_page(decisions_page(study, standings), folder, figures=True)}")
