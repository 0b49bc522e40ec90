"""Whether the plant has changed, when, and how much of what was learned still holds.

Nothing is forgotten without evidence, so a rig that sits still keeps all that it knew.
"""

from typing import NamedTuple

import numpy as np

from lossyloop.controller.adaptation.orders import peakedness
from lossyloop.controller.adaptation.recent import Recent
from lossyloop.controller.adaptation.watch import improbable
from lossyloop.controller.fit import Era, Fit, Givens, fade, new_fit
from lossyloop.controller.posterior import absorb_rows
from lossyloop.core.arrays import Matrix, Vector

RARITY = 11.0
MAX_SAMPLES = 1024  # how far back a change is looked for
MAX_ERAS = 8
KEEPS = 4.0 ** -np.arange(13)  # the weights that the older data may keep


class Change(NamedTuple):
    start: int  # the first row of the recent ticks that shows it
    noise_variance: Vector


def find_change(recent: Recent, fit: Fit) -> Change | None:
    """Chow's test, at every tick at once: samples move from the posterior to a fit of their own."""
    layout, eras, factor = fit.form.layout, fit.form.eras, fit.posterior.factor
    samples, numbers = recent.samples(layout, eras[-1].start + 2 if eras else 0)
    columns, n = 1 + layout.columns, layout.outputs
    count = min(len(samples), MAX_SAMPLES, fit.samples - 3 * columns - 16)
    if count < 1:
        return None
    newest_first = samples[: -count - 1 : -1].copy()
    after = _absorb(np.zeros_like(factor), newest_first, 1.0)
    newest_first[:, 0] = fit.form.constant
    before, whole = _absorb(factor.copy(), newest_first, -1.0), factor[-1, -n:]
    # Taking rows out loses digits, so what is left counts as no less than they could hide.
    floor = 1e-12 * whole + 1e-20 * (newest_first[:, -n:] ** 2).sum(axis=0) + 1e-300
    split = np.fmax(before, 0.0) + after + floor
    spent = np.minimum(np.arange(1, count + 1), columns)
    freedom = fit.samples - columns - spent
    evidence = freedom * np.log((whole + floor) / split).sum(axis=1)
    needed = np.array([improbable(float(n * size), RARITY) for size in range(columns + 1)])
    best = int(np.argmax(evidence - needed[spent]))
    errors = np.vstack(
        [np.diff(after[: best + 1], axis=0)[columns:], -np.diff(before[best:], axis=0)]
    )
    if not evidence[best] > needed[spent[best]] * (peakedness(errors) if len(errors) else 1.0):
        return None
    return Change(int(numbers[-1 - best]), split[best] / freedom[best])


def apply_change(recent: Recent, fit: Fit, change: Change, givens: Givens, rate: float) -> Fit:
    """Keep the older data at the weight that makes the newer most likely. A new load keeps all."""
    samples, _ = recent.samples(fit.form.layout, change.start)
    older, taken = fit.posterior.factor.copy(), samples[::-1].copy()
    taken[:, 0] = fit.form.constant
    _absorb(older, taken, -1.0)
    n = len(change.noise_variance)
    older[-1, -n:] = change.noise_variance * (fit.samples - len(samples))
    keep = 0.0
    if np.isfinite(older).all() and (older.diagonal()[1:-1] >= 0).all():
        keep = min(KEEPS.tolist(), key=lambda k: _surprise(older, k, samples, change))
    else:
        older = np.zeros_like(older)
    eras = (*fit.form.eras, Era(change.start, keep))[-MAX_ERAS:]
    changed = new_fit(givens, fit.form._replace(eras=eras, doubted=fit.form.doubted or keep < 1))
    if keep:
        changed.posterior.factor[:], changed.samples = older, fit.samples - len(samples)
        changed.forget(keep)
    changed.absorb(samples, rate)
    changed.rows = recent.end
    return changed


def _surprise(older: Matrix, keep: float, samples: Matrix, change: Change) -> float:
    """−2 log of the samples' marginal likelihood, but for a constant."""
    factor, n = older.copy(), len(change.noise_variance)
    fade(factor, keep)
    factor[-1, -n:], pivots = 0.0, factor.diagonal()[1:-1].copy()
    residual = _absorb(factor, samples, 1.0)[-1] / change.noise_variance
    growth = factor.diagonal()[1:-1][pivots > 0] / pivots[pivots > 0]
    return float(residual.sum() + n * np.log(growth).sum())


def _absorb(factor: Matrix, samples: Matrix, weight: float) -> Matrix:
    return absorb_rows(factor, np.zeros(samples.shape[1]), 0.0, samples, weight)
