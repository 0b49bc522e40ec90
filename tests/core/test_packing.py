import base64
import json
import zlib

import msgspec
import numpy as np
import pytest

from benchmarks.commands import random_scenario
from lossyloop import open_run, simulate
from lossyloop.controller.runtime.checkpoint import load_checkpoint
from lossyloop.core.packing import KEY, from_packed_json, to_packed_json

MATRIX = np.random.default_rng(0).standard_normal((40, 30))


def test_a_large_matrix_comes_back_bit_for_bit_from_anywhere_and_the_rest_stays_plain_json():
    plain = {"small": [[1.5] * 10] * 100, "ragged": [[1.0] * 999, [2.0] * 9], "whole": [[1] * 2000]}
    plain |= {"empty": [[], []], "text": KEY}
    text = to_packed_json({**plain, "rows": [([0, 1], MATRIX, 0.5)]})
    assert from_packed_json(text) == {**plain, "rows": [[[0, 1], MATRIX.tolist(), 0.5]]}
    stored = json.loads(text)
    packed = stored.pop("rows")[0][1]
    assert stored == plain
    assert packed["shape"] == [40, 30]
    assert zlib.decompress(base64.b64decode(packed[KEY])) == MATRIX.astype("<f8").tobytes()


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[:500] + text[500:540].swapcase() + text[540:],
        lambda text: text[:-6] + b'"}',
        lambda text: text.replace(b"[40,30]", b"[41,30]"),
        lambda text: text.replace(b"shape", b"other"),
    ],
)
def test_a_damaged_matrix_is_refused(damage):
    with pytest.raises(msgspec.DecodeError, match="damaged"):
        from_packed_json(damage(to_packed_json(MATRIX)))


def test_a_large_plants_folder_is_at_most_four_times_its_ticks_and_loses_nothing(tmp_path):
    summary = simulate(random_scenario(100, 10, 150), out=tmp_path)
    whole, ticks = (sum(p.stat().st_size for p in tmp_path.glob(g)) for g in ("*", "*.ticks"))
    assert whole <= 4 * ticks
    assert np.array_equal(open_run(tmp_path).summarise().estimate.A, summary.estimate.A)
    assert load_checkpoint(tmp_path)["gain"] == summary.gain.tolist()
    stored = json.loads((tmp_path / "summary.json").read_text())
    assert (stored["estimate"], stored["verdict"]) == (None, summary.verdict)
