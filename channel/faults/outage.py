"""A dead link. `outage` cuts both directions, and `measurement_outage` only that one."""

from lossyloop.channel.fate import Context, Fate, Fates, Fault
from lossyloop.core.section import Section


class Outage(Fault):
    KEYS = ("outage",)

    @classmethod
    def read(cls, section: Section, context: Context) -> bool | None:
        return section.flag(context.prefix + "outage", section.flag("outage")) or None

    def apply(self, setting: bool, first_tick: int, fates: Fates) -> None:
        fates.flags[:] |= int(Fate.LOST | Fate.OUTAGE)
