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
