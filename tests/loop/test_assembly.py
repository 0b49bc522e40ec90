import numpy as np
import pytest

from lossyloop import InputError, analyze, simulate
from tests.plants import DOUBLE_INTEGRATOR, varied


def test_a_published_learner_survives_a_delay_that_it_is_not_told_of():
    scenario = varied(plant={"delay_steps": 2}, run={"steps": 3000})
    for seed in range(10):
        summary = simulate(scenario, seed=seed)
        assert summary.status == "completed"
        assert summary.estimate.layout.memory >= 2


def test_an_offset_does_not_stop_an_analysis_and_another_flaw_is_named():
    assert np.array_equal(
        analyze(varied(plant={"offset": 3})).gain, analyze(DOUBLE_INTEGRATOR).gain
    )
    with pytest.raises(InputError, match="remove delay_steps"):
        analyze(varied(plant={"delay_steps": 1}))
