import shutil
import socket
import urllib.error
import urllib.request
from urllib.parse import urlsplit

import msgpack
import pytest
import zmq
from playwright.sync_api import expect, sync_playwright

from lossyloop import open_run, replay
from tests.commands import PATIENCE_S, strict_json, wait_until
from tests.plants import STABLE, varied

RIG = varied(
    STABLE,
    plant={
        "noise_std": 0.05,
        "state_max": 1000,
        "sensors": [{"name": "<b>speed</b>", "unit": "rad/s"}],
    },
    channel={"drop_rate": 0.1},
    run={"rate_hz": 100, "setpoint": 1.0},
)


@pytest.fixture
def live(commands):
    """The launcher, the page's address and the publisher's."""
    launcher = commands.launch(commands.scenario(RIG), "--live")
    while "Live view" not in (line := launcher.stderr.readline()):
        assert line
    return launcher, line.split()[-1], launcher.stderr.readline().split()[-1]


def post(url, body, token):
    request = urllib.request.Request(
        f"{url.partition('#')[0]}adjust", body, {"Authorization": f"Bearer {token}"}
    )
    try:
        return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request).status, ""
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


def test_the_page_shows_the_run_changes_it_and_stops_it(commands, tmp_path, live):
    launcher, url, _ = live
    run, problems = open_run(tmp_path / "run"), []
    expect.set_options(timeout=PATIENCE_S * 1000)
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.on("pageerror", problems.append)
        page.on(
            "request",
            lambda request: (
                request.url.startswith(url.partition("#")[0]) or problems.append(request)
            ),
        )
        page.goto(url)
        expect(page.locator("#states .legendtext")).to_have_text(["<b>speed</b>, rad/s"])
        expect(page.locator("#estimates .legendtext")).to_have_count(2)
        for field, value in (("#setpoint", "4"), ("#drop-rate", "0.5")):
            page.fill(field, value)
            page.press(field, "Enter")
        expect(page.locator("#setpoint")).to_have_attribute("placeholder", "4")
        wait_until(lambda: run.channel.last_event("adjust"))
        page.click("#stop")
        expect(page.locator("#status")).to_have_text("The run has ended.")
    assert problems == []
    assert strict_json(commands.finish(launcher).stdout)["status"] == "interrupted"
    assert run.channel.last_event("adjust")["drop_rate"] == 0.5
    change = run.plant.last_event("adjust")["tick"]
    assert run.plant.read(change - 1, change + 1)["setpoint"].tolist() == [[1], [4]]
    assert replay(tmp_path / "run").identical


def test_only_sound_requests_with_the_token_count_and_a_stalled_one_holds_up_nothing(
    commands, live
):
    _, url, _ = live
    token = url.partition("#")[2]
    with socket.create_connection(("127.0.0.1", urlsplit(url).port)) as stalled:
        stalled.sendall(b"GET /plotly.js HTTP/1.0\r\n\r\n")
        assert post(url, b'{"stop": true}', "a guess")[0] == 403
        assert "probability" in post(url, b'{"drop_rate": 20}', token)[1]
        assert "state limits" in post(url, b'{"setpoint": [2000]}', token)[1]
        assert post(url, b"{", token)[0] == 400
        before = commands.ticks()
        wait_until(lambda: commands.ticks() > before + 50)
    assert open_run(commands.folder / "run").channel.last_event("adjust") is None


def test_the_ticks_are_published_for_plotjuggler(commands, live):
    with zmq.Context() as context, context.socket(zmq.SUB) as subscriber:
        subscriber.rcvtimeo = PATIENCE_S * 1000
        subscriber.subscribe(b"")
        subscriber.connect(live[2])
        ticks = [msgpack.unpackb(subscriber.recv()) for _ in range(40)]
    rows = open_run(commands.folder / "run").plant.read(ticks[0]["step"])[:40]
    assert [tick["timestamp"] for tick in ticks] == rows["time_s"].tolist()
    assert [tick["x"] for tick in ticks] == [{"<b>speed</b>": x} for (x,) in rows["x"]]
