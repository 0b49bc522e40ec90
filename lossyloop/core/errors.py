"""The errors that users see. Each message names the cause and, where there is one, the fix."""


class InputError(ValueError):
    """A scenario, argument, file or device is not what it has to be. Commands exit with 2."""


class NotStabilizable(ArithmeticError):
    """No gain keeps the plant's mean-square state bounded at this drop rate."""


class RunCutShort(RuntimeError):
    """A run cannot go on. Commands exit with 3."""

    status = "peer_lost"


class Tripped(RunCutShort):
    """A safety rule stopped the run. It stays stopped until the user starts another."""

    status = "tripped"


class Diverged(RunCutShort):
    """The state of a simulated plant has run away."""

    status = "diverged"


class Interrupted(RunCutShort):
    """The user has asked for the run to stop. Commands exit with 130."""

    status = "interrupted"


class Terminated(RunCutShort):
    """This one process was told to end. In real time the others carry on, as after a crash."""


class RunEnded(RunCutShort):
    """Another process has said goodbye."""

    def __init__(self, status: str, reason: str) -> None:
        super().__init__(reason)
        self.status = status
