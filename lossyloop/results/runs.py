"""Reading a run's folder. All but the record is derived from the record."""

import dataclasses
import os
from collections import Counter
from functools import cached_property

import msgspec
import numpy as np

from lossyloop.core.arrays import as_path
from lossyloop.core.encoding import to_json, to_plain
from lossyloop.core.errors import InputError
from lossyloop.core.record import FORMAT, Part
from lossyloop.core.stopping import Ending
from lossyloop.results.folder import About
from lossyloop.results.scores import ScoreAccumulator
from lossyloop.results.stability import RARE_PREDICTIONS, LinkRecord
from lossyloop.results.summary import Summary, summarise
from lossyloop.scenario import Scenario, load_stored_scenario

PARTS = ("plant", "channel", "controller")
LARGE_MODEL = 10_000  # entries; a second copy, in summary.json, would outweigh the ticks


class Run:
    """A run's folder, finished or not. Parts from other hosts join it by being copied in."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self.folder = as_path(folder, "folder")
        try:
            self.about = msgspec.json.decode((self.folder / "run.json").read_bytes(), type=About)
        except (OSError, msgspec.DecodeError):
            raise InputError(
                f"{folder} is not a run's folder: it has no readable run.json"
            ) from None
        if self.about.format > FORMAT:
            raise InputError(
                f"{folder} has format {self.about.format}; upgrade lossyloop to read it"
            )
        self.plant, self.channel, self.controller = (Part(self.folder, name) for name in PARTS)
        for part in (self.plant, self.channel, self.controller):
            if part.run not in (None, self.about.run):
                raise InputError(
                    f"{part.ticks_path} is from another run; move it out of the folder"
                )

    @cached_property
    def scenario(self) -> Scenario:
        """The plant's, with the channel and the controller that their own processes were given."""
        channel, controller = self.scenario_of("channel"), self.scenario_of("controller")
        plant = self.scenario_of("plant")
        source = {**plant.source, "controller": controller.source.get("controller", {})}
        return dataclasses.replace(plant, channel=channel.channel, source=source)

    @property
    def learner(self) -> str:
        start = next(self.controller.events("start"), None)
        named = start["learner"] if start else self.about.learner
        return str(named or self.scenario.controller.learner_name)

    def scenario_of(self, role: str) -> Scenario:
        """A channel or controller that was started apart may have had other options."""
        own = self.folder / f"{role}.toml"
        return load_stored_scenario(own) if own.exists() else self._shared_scenario

    @cached_property
    def _shared_scenario(self) -> Scenario:
        return load_stored_scenario(self.folder / "scenario.toml")

    def summarise(
        self, ending: Ending | None = None, scores: ScoreAccumulator | None = None
    ) -> Summary:
        """From the record. Pass the `scores` of all the plant's rows to save reading them again."""
        if scores is None:
            scores = ScoreAccumulator(self.scenario)
            for rows in self.plant.blocks():
                scores.add_rows(rows)
        if self.plant.last_event("adjust") or self.channel.last_event("adjust"):
            scores.optimum = None  # it was for the scenario as written
        if self.scenario.plant.real_time:
            scores.missed = min(scores.missed + self._unanswered(), scores.steps - scores.delivered)
        end, learned = self.plant.last_event("end"), self.controller.last_event("estimate")
        if end and end["row"] > scores.steps:  # The ticks did not all reach the disk.
            end = ending = None
        if ending is None:
            unfinished = Ending("peer_lost", "the plant's record stops short")
            ending = Ending(end["status"], end["reason"]) if end else unfinished
        rejected: Counter[str] = Counter()
        for part in (self.plant, self.channel, self.controller):
            for event in part.events("end"):
                rejected.update(event["rejected"])
        starts = (sum(1 for _ in part.events("start")) for part in (self.channel, self.controller))
        return summarise(
            self.scenario,
            ending,
            scores,
            learned or {},
            end["loop_seconds"] if end else self._recorded_seconds(),
            learner=self.learner,
            restarts=sum(max(count - 1, 0) for count in starts),
            rejected=rejected,
            link=self._link_record(),
        )

    def save_summary(self, summary: Summary) -> None:
        stored = to_plain(summary)
        if summary.estimate and summary.estimate.model.size > LARGE_MODEL:
            stored |= {"estimate": None, "gain": None}
        (self.folder / "summary.json").write_text(to_json(stored) + "\n", "utf-8")

    def _repr_html_(self) -> str:
        from lossyloop.report.plotting import run_html

        return run_html(self)

    def _link_record(self) -> LinkRecord:
        adjusted = self.channel.last_event("adjust") or {}
        rows = self.controller.read(max(len(self.controller) - 1000, 0))
        predicted = len(rows) > 0 and (rows["first"] > rows["measured"]).mean() > RARE_PREDICTIONS
        return LinkRecord(adjusted.get("drop_rate"), bool(predicted))

    def _unanswered(self) -> int:
        """Measurements that had queued up, so that the controller sent no command for them."""
        return sum(
            int((np.isfinite(rows["x"]).any(axis=1) & (rows["first"] < 0)).sum())
            for rows in self.controller.blocks()
        )

    def _recorded_seconds(self) -> float:
        last = self.plant.read(max(len(self.plant) - 1, 0))
        return float(last["time_s"][0]) if len(last) and self.scenario.plant.real_time else 0.0


open_run = Run
