"""The true dynamics of a simulated plant, as a scenario states them."""

from dataclasses import dataclass

from lossyloop.core.arrays import Matrix, Vector, as_dynamics
from lossyloop.core.section import Section

MODEL_KEYS = ("A", "B", "noise_std", "initial_state")


@dataclass(frozen=True)
class Model:
    """x⁺ = Ax + Ba + w, with a the applied input."""

    A: Matrix
    B: Matrix
    noise_std: Vector
    initial_state: Vector

    @property
    def sizes(self) -> tuple[int, int]:
        """Sensors and actuators."""
        return len(self.A), self.B.shape[1]

    @property
    def is_ideal(self) -> bool:
        """Whether this is the papers' plant, so that A and B say all about it."""
        return True

    @property
    def scale(self) -> float:
        """The size of the noise and of the start."""
        return float(max(self.noise_std.max(), abs(self.initial_state).max()))


def read_model(section: Section, period_s: float | None) -> Model | None:
    if not any(key in section for key in MODEL_KEYS):
        return None
    for key in ("A", "B"):
        if key not in section:
            raise section.expected(key, "a matrix")
    A, B = as_dynamics(section.get("A"), section.get("B"), section.prefix)
    noise_std = section.vector("noise_std", len(A), 1.0, signed=False)
    return Model(A, B, noise_std, section.vector("initial_state", len(A)))
