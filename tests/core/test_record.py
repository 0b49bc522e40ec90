import numpy as np
import pytest

from lossyloop import InputError
from lossyloop.core.record import Part, PartWriter

COLUMNS = np.dtype([("step", "<i8"), ("x", "<f8", (2,)), ("flag", "i1")])


def write(folder, steps, run="a"):
    writer = PartWriter(folder, "plant", run, COLUMNS)
    for step in steps:
        writer.row(step, step / 3, -step, 1)
        writer.event("note", step=step)
    writer.close()
    return Part(folder, "plant")


def test_a_part_cut_at_any_byte_opens_up_to_its_last_whole_row(tmp_path):
    part = write(tmp_path, range(5))
    whole, rows = part.ticks_path.read_bytes(), part.read()
    for size in range(len(whole) + 1):
        part.ticks_path.write_bytes(whole[:size])
        count = max(size - part.start, 0) // COLUMNS.itemsize
        assert Part(tmp_path, "plant").read().tobytes() == rows[:count].tobytes()


@pytest.mark.parametrize("block_bytes", [60, 1 << 22])
def test_a_tail_that_a_power_cut_filled_with_zeros_holds_no_rows(
    tmp_path, monkeypatch, block_bytes
):
    monkeypatch.setattr("lossyloop.core.record.BLOCK_BYTES", block_bytes)
    part = write(tmp_path, range(6))
    whole, rows = part.ticks_path.read_bytes(), part.read()
    for size in [part.start, *range(part.start + 2 * COLUMNS.itemsize, len(whole) + 1)]:
        part.ticks_path.write_bytes(whole[:size] + bytes(500))
        count = (size - part.start) // COLUMNS.itemsize
        assert Part(tmp_path, "plant").read().tobytes() == rows[:count].tobytes()
    assert write(tmp_path, [7]).read()["step"].tolist() == [0, 1, 2, 3, 4, 5, 7]


def test_events_cut_at_any_byte_keep_their_whole_lines(tmp_path):
    part = write(tmp_path, range(3))
    whole = part.events_path.read_bytes()
    for size in range(len(whole) + 1):
        part.events_path.write_bytes(whole[:size])
        steps = [event["step"] for event in part.events("note")]
        assert steps == list(range(whole[:size].count(b"\n")))


def test_a_restart_carries_on_after_the_last_whole_row(tmp_path):
    part = write(tmp_path, range(3))
    for path in (part.ticks_path, part.events_path):
        path.write_bytes(path.read_bytes()[:-3])
    part = write(tmp_path, [7])
    assert part.read()["step"].tolist() == [0, 1, 7]
    assert [event["step"] for event in part.events("note")] == [0, 1, 7]


def test_another_runs_part_is_never_written_to(tmp_path):
    before = write(tmp_path, range(3)).ticks_path.read_bytes()
    with pytest.raises(InputError, match="another run"):
        write(tmp_path, range(3), run="b")
    assert (tmp_path / "plant.ticks").read_bytes() == before


@pytest.mark.parametrize(
    ("header", "message"),
    [
        ('{"format":99}', "upgrade lossyloop"),
        ("a,b,c", "not a lossyloop record"),
        ('{"format":1,"run":"a","columns":[["x","|O",[]]]}', "not a lossyloop record"),
    ],
)
def test_what_is_not_a_part_is_refused(tmp_path, header, message):
    (tmp_path / "plant.ticks").write_text(header + "\n")
    with pytest.raises(InputError, match=message):
        Part(tmp_path, "plant")
