"""The loop without its messages: a whole episode in each call, on the live loop's own kernels."""

import numpy as np
from numpy.typing import NDArray

from lossyloop.channel.faults.corruption import Corruption
from lossyloop.channel.faults.loss import Loss
from lossyloop.channel.faults.replay import Replay
from lossyloop.channel.node import CHANNEL_COLUMNS, MEASUREMENTS, ChannelNode
from lossyloop.channel.outcome import PacketOutcome, PacketOutcomes
from lossyloop.controller.runtime.node import NONE, ControllerNode, controller_columns
from lossyloop.core.arrays import Vector
from lossyloop.core.jit import bind
from lossyloop.core.record import Rows
from lossyloop.loop.episode import DONE, FILTER_DUE, OUT_OF_BOUNDS, PLAN_DUE, Block, run_episode
from lossyloop.plant.device import Device
from lossyloop.plant.node import PlantNode, plant_columns
from lossyloop.plant.safety import first_out_of_bounds, violation
from lossyloop.plant.simulated import SimulatedPlant
from lossyloop.results.scores import ScoreAccumulator
from lossyloop.scenario import Scenario

BLOCK_NUMBERS = 1 << 15  # in each array of a block, so that a block stays in the cache
NEVER_ARRIVES = int(PacketOutcome.LOST | PacketOutcome.CORRUPTED)


def can_batch(scenario: Scenario, device: Device) -> bool:
    return type(device) is SimulatedPlant and only_drops_commands(scenario)


def only_drops_commands(scenario: Scenario) -> bool:
    """Whether every measurement arrives, and every command is on time or lost."""
    measurements, (commands, *more_links) = scenario.channel.measurements, scenario.channel.links
    return (
        not (more_links or scenario.controller.lookahead or scenario.setpoints.ramps)
        and not any(measurements.conditions)
        and all(set(faults) <= {Loss, Replay, Corruption} for faults in commands.conditions)
    )


class Batch:
    """Moves the three nodes on as their own messages would, and writes the same record."""

    def __init__(
        self, scenario: Scenario, device: Device, plant: PlantNode, channel: ChannelNode,
        node: ControllerNode, scores: ScoreAccumulator, *, recording: bool,
    ) -> None:  # fmt: skip
        assert isinstance(device, SimulatedPlant)
        self._scenario, self._device, self._scores = scenario, device, scores
        self._plant, self._channel, self._node, self._recording = plant, channel, node, recording
        self._silent = -1
        self._last = np.full(device.actuators, np.nan), NONE  # applied and delivered, a tick ago
        block, controller = self._new_block(np.zeros(0, bool)), node.controller
        example = (
            controller.memory,
            controller.dither,
            device.system,
            device.non_idealities,
            plant.guard,
        )
        self._run_episode = bind(run_episode, *example, block, 0, 0, DONE)

    def advance(self, until: int) -> None:
        size = BLOCK_NUMBERS // max(self._device.sensors, self._device.actuators)
        while (start := self._plant.steps) < until:
            stop = min(until, start + size, self._scenario.setpoints.next_change(start))
            if self._recording:
                stop = min(stop, self._node.snapshot_at + 1)
            self._run_block(start, int(stop) - start)

    def _new_block(self, arrives: NDArray[np.bool_]) -> Block:
        ticks, n, m = len(arrives), self._device.sensors, self._device.actuators
        happenings = (
            np.empty((ticks, n)),
            np.empty((ticks, m)),
            np.empty((ticks, m)),
            np.empty(ticks, bool),
        )
        return Block(self._device.draw_noise(ticks), arrives, *happenings)

    def _run_block(self, start: int, ticks: int) -> None:
        controller, system, guard = self._node.controller, self._device.system, self._plant.guard
        outcomes = self._channel.links[0].draw(ticks)
        block = self._new_block(outcomes.flags & NEVER_ARRIVES == 0)
        if (setpoint := self._scenario.setpoints.at(start)) is not None:
            controller.setpoint = setpoint
        plans = np.zeros(ticks, np.int32)
        plans[0] = controller.plans
        why, k = DONE, 0
        try:
            while True:
                why, k, self._silent = self._run_episode(
                    controller.memory,
                    controller.dither,
                    system,
                    self._device.non_idealities,
                    guard,
                    block,
                    k,
                    self._silent,
                    why,
                )
                if why == PLAN_DUE:
                    controller.replan()
                    plans[k] = controller.plans
                elif why == FILTER_DUE:
                    controller.limit(block.u[k])
                else:
                    break
                if controller.events:
                    self._node.take_events()
        finally:
            block = Block._make(column[:k] for column in block)
            self._scores.add(block.x, block.applied, block.delivered, setpoint)
            self._plant.steps += k
            if corrupt := np.count_nonzero(outcomes.flags[:k] == int(PacketOutcome.CORRUPTED)):
                self._plant.rejected["corrupt"] += int(corrupt)
            if self._recording and k:
                self._record(np.arange(start, start + k), block, outcomes, setpoint, plans[:k])
            if why in (PLAN_DUE, FILTER_DUE):  # The controller gave up at this measurement.
                self._channel.record.row(start + k, MEASUREMENTS, 0, 0.0)
        if why == OUT_OF_BOUNDS:
            sensor = first_out_of_bounds(guard, system.output)
            raise violation(self._scenario.plant, guard, sensor, system.output[sensor], start + k)

    def _record(
        self, ticks: NDArray[np.int64], block: Block, outcomes: PacketOutcomes,
        setpoint: Vector | list[float] | None, plans: NDArray[np.int32],
    ) -> None:  # fmt: skip
        info, count = self._plant.info, len(ticks)
        shared = {"step": ticks, "x": block.x, "setpoint": setpoint or 0.0}
        self._plant.record.block(_rows(
            plant_columns(info), count, **shared, time_s=ticks * (info.period_s or 1),
            applied=block.applied, delivered=block.delivered, round_trip_us=np.nan,
        ))  # fmt: skip
        packets = _rows(CHANNEL_COLUMNS, 2 * count, step=ticks.repeat(2))
        packets["link"][::2], packets["fate"][1::2] = MEASUREMENTS, outcomes.flags[:count]
        self._channel.record.block(packets)
        reported = np.append(self._last[1], block.delivered[:-1])
        self._node.record.block(_rows(
            controller_columns(info, 0), count, **shared, measured=ticks, first=ticks, u=block.u,
            applied=np.vstack([self._last[0], block.applied[:-1]]), delivered=reported,
            lag=np.where(reported == 1, 0, NONE), plans=np.maximum.accumulate(plans),
        ))  # fmt: skip
        self._last = block.applied[-1], int(block.delivered[-1])
        self._node.tick = int(ticks[-1])
        self._node.take_snapshot()


def _rows(dtype: np.dtype[np.void], count: int, **columns: object) -> Rows:
    rows = np.zeros(count, dtype)
    for name, column in columns.items():
        rows[name] = column
    return rows
