"""Both frame parsers under damage: no crash, and no damaged frame acted on."""

import random
import struct
import subprocess
import tracemalloc
import zlib

import pytest

from lossyloop.plant.serial.frames import OVERHEAD, FrameReader, encode_frame
from lossyloop.plant.serial.protocol import IdentityReader
from tests.serial.bench import SAFE, compile_native

ROUNDS = 30_000


def damage(frame, rng):
    """The frame with a fault inside it, so that it is nowhere in the result whole."""
    inside = frame[1:-1]
    while True:
        data = bytearray(inside)
        for _ in range(rng.choice([1, 1, 1, 2, 5])):
            at = rng.randrange(len(data) + 1)
            match rng.randrange(5):
                case 0 if at < len(data):
                    data[at] ^= 1 << rng.randrange(8)
                case 1:
                    data[at : at + 1] = rng.randbytes(1)
                case 2:
                    del data[at : at + rng.randint(1, 30)]
                case 3:
                    data[at:at] = rng.randbytes(rng.choice([1, 2, 60, 300]))
                case _:
                    data[at:at] = data[:at]
        if inside not in data.split(b"\0"):
            return b"\0" + data + b"\0"


def test_the_documented_example():
    body = bytes.fromhex("48 3412 01")
    assert zlib.crc32(body) == 0x5375A2C7
    assert encode_frame(body).hex(" ") == "00 09 48 34 12 01 c7 a2 75 53 00"


def test_host_finds_every_whole_frame_and_no_damaged_one():
    rng = random.Random(0)
    stream, sent = bytearray(), []
    for _ in range(ROUNDS):
        body = bytes(rng.choice([0, 0, 1, 255, 77]) for _ in range(rng.randint(1, 20)))
        stream += damage(encode_frame(body), rng)[: rng.choice([None, -1])]
        stream += encode_frame(body[::-1])
        sent.append(body[::-1])
    reader, found, at = FrameReader(), [], 0
    while at < len(stream):
        found += reader.feed(bytes(stream[at : (at := at + rng.randint(1, 200))]))
    assert found == sent


def test_host_never_waits_for_more_bytes_than_a_frame_needs():
    rng = random.Random(1)
    reader, frame = FrameReader(), encode_frame(b"x" * 18)
    assert len(frame) == 18 + OVERHEAD
    for _ in range(3000):
        junk = rng.choice([b"", b"\0", frame[: rng.randrange(20)], rng.randbytes(40)])
        rest, found = junk + frame, []
        while rest:
            size = reader.missing(18)
            assert size <= len(rest)
            found, rest = found + reader.feed(rest[:size]), rest[size:]
        assert found == [b"x" * 18]


def test_endless_junk_takes_no_memory():
    reader = FrameReader()
    tracemalloc.start()
    for _ in range(1000):
        reader.feed(b"\xff" * 10_000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100_000
    assert reader.feed(encode_frame(b"x")) == [b"x"]


def test_any_description_that_passes_the_checksum_is_safe_to_read_and_print():
    rng, names = random.Random(2), []
    for _ in range(300):
        reader = IdentityReader()
        for _ in range(30):
            fields = bytes(rng.choices(b"\0\0\0\1", k=rng.randrange(8)))
            body = bytes(rng.choices(b"isax")) + fields + rng.randbytes(rng.randrange(20))
            if identity := reader.feed(body):
                names.append(identity.name)
    assert len(names) > 100
    assert all(name.isprintable() for name in names)


@pytest.fixture(scope="module")
def sanitized(tmp_path_factory):
    """Gives the C library one message a tick, and returns its outputs after each."""
    flags = ["-g", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"]
    program = compile_native("replay.cpp", tmp_path_factory.mktemp("fuzz") / "replay", *flags)

    def replay(messages):
        # After a start only 1 ms passes, so that each later message comes early in its tick.
        lines = "".join(f"{1000 if HELLO in data else 10_000} {data.hex()}\n" for data in messages)
        # The library allocates nothing, and the leak checker cannot run in every container.
        options = {"ASAN_OPTIONS": "detect_leaks=0"}
        done = subprocess.run([program], input=lines, capture_output=True, text=True, env=options)
        assert (done.returncode, done.stderr) == (0, "")
        return [tuple(map(int, line.split())) for line in done.stdout.splitlines()]

    return replay


def frame(layout, *fields):
    return encode_frame(struct.pack("<" + layout, *fields))


HELLO = frame("cHB", b"H", 7, 1)
START = frame("cHIII?2f", b"S", 7, 10_000, 8_000, 100_000, False, 1e9, 1e9)


def test_board_acts_on_every_whole_command_and_no_damaged_one(sanitized):
    rng = random.Random(3)
    messages, expected = [HELLO + START], [SAFE]
    for tick in range(ROUNDS):
        message = damage(frame("cHI2h", b"F", 7, tick, 150, 40), rng)
        whole = rng.random() < 0.1
        messages.append(message[:-1] + frame("cHI2h", b"F", 7, tick, 99, 40) if whole else message)
        expected.append((99, 40) if whole else SAFE)
    assert sanitized(messages) == expected


def test_no_frame_with_a_right_checksum_takes_the_board_past_its_limits(sanitized):
    rng, messages = random.Random(4), []
    for _ in range(ROUNDS // 50):
        times = [rng.choice([us] * 5 + [rng.getrandbits(32), 0]) for us in (10_000, 8_000, 10**5)]
        messages.append(HELLO + frame("cHIII9s", b"S", 7, *times, rng.randbytes(9)))
        for tick in range(20):
            kind = bytes(rng.choices(b"FFFFFKKPSx\0"))
            body = struct.pack("<cHI", kind, 7, tick) + rng.randbytes(rng.choice([4, 4, 4, 20, 99]))
            messages.append(encode_frame(body[: rng.choice([None, None, rng.randrange(30)])]))
    heaters, valves = zip(*sanitized(messages), strict=True)
    assert (min(heaters), max(heaters)) == (0, 200)
    assert -100 <= min(valves) < 40 < max(valves) <= 100
