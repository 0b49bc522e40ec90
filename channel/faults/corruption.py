"""A flipped bit, which the receiver's checksum catches."""

from lossyloop.channel.fate import ChanceFault, Fate


class Corruption(ChanceFault):
    KEYS = ("corrupt_rate",)
    FATE = Fate.CORRUPTED
