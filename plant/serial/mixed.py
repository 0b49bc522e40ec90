"""A real actuator in front of a simulated plant."""

from collections.abc import Sequence

from lossyloop.plant.device import Device, Reading


class MixedRig(Device):
    """Each tick, the simulation takes one step under the output that the board reports."""

    self_timed = True

    def __init__(self, board: Device, simulated: Device) -> None:
        self._board, self._simulated = board, simulated
        self.sensors, self.actuators = simulated.sensors, board.actuators
        self.write_by = board.write_by
        self._begun = False

    def start(self) -> None:
        self._simulated.start()
        self._board.start()

    def read(self) -> Reading:
        """Ticks that were not reported take the next output that is. With no board, time stops."""
        report = self._board.read()
        if report.applied is None:
            return report
        if self._begun:
            for _ in range(report.elapsed):
                self._simulated.write(report.applied, report.on_time)
        self._begun = True
        return report._replace(x=self._simulated.read().x)

    def write(self, u: Sequence[float], fresh: bool) -> None:
        self._board.write(u, fresh)

    def close(self) -> None:
        self._board.close()
        self._simulated.close()
