"""The drop decision: independent losses, or bursts from a Gilbert-Elliott chain."""

import numpy as np

from lossyloop.channel.outcome import Context, Fault, PacketOutcome, PacketOutcomes
from lossyloop.core.problem import loss_chain, shortest_burst_length
from lossyloop.core.section import Section


class Loss(Fault):
    KEYS = ("drop_rate", "mean_burst_length")
    _lost: bool | None = None  # the last packet

    @classmethod
    def read(cls, section: Section, context: Context) -> tuple[float, float | None] | None:
        rate, key = (
            section.probability(context.prefix + "drop_rate"),
            context.prefix + "mean_burst_length",
        )
        length = section.number(key, low=1) if key in section else None
        if length and length < (shortest := shortest_burst_length(rate)):
            raise section.expected(
                key, f"at least {shortest:.4g}, which a drop rate of {rate:g} needs"
            )
        return (rate, length) if rate else None

    @classmethod
    def prepare(cls, setting: tuple[float, float | None]) -> None:
        if setting[1] is not None:
            from lossyloop.channel.chains import follow_chain

            follow_chain(np.zeros(0), 0.0, 0.0, False, np.zeros(0, bool))

    def apply(
        self, setting: tuple[float, float | None], first_tick: int, outcomes: PacketOutcomes
    ) -> None:
        rate, length = setting
        draws = self.random.random(len(outcomes.flags))
        lost = draws < rate
        if length is not None:
            from lossyloop.channel.chains import follow_chain

            start = int(self._lost is None)  # the very first packet is lost at the long-run rate
            before = bool(lost[0] if start else self._lost)
            follow_chain(draws[start:], *loss_chain(rate, length), before, lost[start:])
        self._lost = bool(lost[-1])
        outcomes.mark(lost, PacketOutcome.LOST)
