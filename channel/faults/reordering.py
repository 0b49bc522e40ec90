"""A packet held back until the next one has overtaken it."""

from lossyloop.channel.fate import ChanceFault, Fate, Fates

HELD_TICKS = 1.25


class Reordering(ChanceFault):
    KEYS = ("reorder_rate",)
    FATE = Fate.REORDERED

    def apply(self, setting: float, first_tick: int, fates: Fates) -> None:
        held = self.strikes(setting, fates)
        fates.mark(held, self.FATE)
        fates.delay[held] += HELD_TICKS
