"""A frozen law, and the model that it came from, as a C header."""

import re
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lossyloop.controller.estimation.screening import BURST, OUTLIER
from lossyloop.data.export.c_source import advance_in_place, assign, indexed, render
from lossyloop.data.export.files import PathLike
from lossyloop.data.export.law import FrozenLaw
from lossyloop.data.export.response import ResponseCheck
from lossyloop.plant.settings import DEFAULT_TIMEOUT_TICKS

if TYPE_CHECKING:
    from lossyloop.data.export.model import LearnedModel


def header_text(law: FrozenLaw, path: PathLike, model: "LearnedModel | None" = None) -> str:
    """Every identifier starts with the file's name, so that two headers can be used together."""
    name = re.sub(r"\W", "_", Path(path).stem.lower(), flags=re.ASCII)
    name = name if name[:1].isalpha() else f"model_{name.strip('_')}"
    linear, plant = law.linear, law.scenario.plant
    (order, n), m = linear.L.shape, len(linear.K)
    corrected = np.flatnonzero(linear.L.any(axis=1))
    gains, signals = np.hstack([linear.K, linear.F]), indexed("x", order) + indexed("r", n)
    return render(
        "law.h",
        name=name,
        NAME=name.upper(),
        law=law,
        model=model,
        check=ResponseCheck.of(law),
        plant=plant,
        order=order,
        wraps=bool(plant.wrap.any()),
        outlier=OUTLIER,
        burst=BURST,
        blind_ticks=DEFAULT_TIMEOUT_TICKS,
        predict="\n".join(advance_in_place(linear.A, linear.B)),
        correct="\n".join(assign(f"x[{i}] +=", linear.L[i], indexed("e", n)) for i in corrected),
        feedback="\n".join(assign(f"v[{i}] =", gains[i], signals) for i in range(m)),
    )
