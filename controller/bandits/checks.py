"""Checks that the three kinds of learner share. All run before anything is changed."""

import operator
from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lossyloop.core.arrays import Matrix, as_array, describe_shape
from lossyloop.core.errors import InputError
from lossyloop.core.section import Section
from lossyloop.core.seeds import stream

Choices = NDArray[np.int64]
Records = NDArray[Any]

LARGEST = 1e100  # of a reward or a feature, so that sums of squares stay finite


def arguments(**given: Any) -> Section:
    return Section("", given, given)


def common_settings(
    names: Collection[str], learner: str, exploration: float, seed: int
) -> tuple[str, float, np.random.Generator]:
    given = arguments(learner=learner, exploration=exploration, seed=seed)
    return (
        given.choice("learner", names),
        given.number("exploration", low=1e-6, high=1e6),
        stream(given.integer("seed"), "learner"),
    )


def as_index(value: Any, name: str, size: int) -> int:
    try:
        if 0 <= (index := operator.index(value)) < size:
            return index
    except TypeError:
        pass
    raise InputError(f"{name}: expected a whole number from 0 to {size - 1}, got {value!r:.60}")


def as_reward(value: Any, low: float = -LARGEST, high: float = LARGEST) -> float:
    try:
        if low <= value <= high:
            return float(value)
    except (TypeError, ValueError):
        pass
    raise InputError(f"reward: expected a number from {low:g} to {high:g}, got {value!r:.60}")


def as_table(
    value: Any, name: str, *shape: int | str, low: float = -LARGEST, high: float = LARGEST
) -> Matrix:
    """An array of this shape, in which a word stands for any length."""
    is_boolean = isinstance(value, np.ndarray) and value.dtype == bool
    table = as_array(value.view(np.uint8) if is_boolean else value, name)
    fits = (isinstance(n, str) or n == got for n, got in zip(shape, table.shape, strict=True))
    if table.ndim != len(shape) or not all(fits):
        wanted = " × ".join(map(str, shape)) if len(shape) > 1 else f"a list of {shape[0]}"
        raise InputError(f"{name}: expected {wanted}, got {describe_shape(table)}")
    if table.min() < low or table.max() > high:
        raise InputError(f"{name}: expected numbers from {low:g} to {high:g}")
    return table
