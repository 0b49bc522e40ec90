"""A second copy, a tick after the first."""

from lossyloop.channel.fate import ChanceFault, Fate


class Duplication(ChanceFault):
    KEYS = ("duplicate_rate",)
    FATE = Fate.DUPLICATED
