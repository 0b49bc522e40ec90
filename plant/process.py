"""The plant process: a thin loop around its node and its device."""

import math

from lossyloop.core.errors import InputError, Interrupted, RunEnded
from lossyloop.core.messages import Adjust, Delivery, encode
from lossyloop.core.session import Session
from lossyloop.core.stopping import INTERRUPTED, Ending
from lossyloop.core.transport.base import IDLE_S
from lossyloop.plant.device import Device
from lossyloop.plant.node import PlantNode

FAREWELL_S = 1.0  # how long to wait for the controller to finish its part of the record
STALL_S = 2.0  # how long an input may wait for the others in lock-step, if the timeout is no longer


def run_plant(session: Session, node: PlantNode, device: Device, steps: int) -> Ending:
    """Run `steps` ticks. However that ends, the device is left safe before anything else."""
    ending, wait_s, started = Ending(), FAREWELL_S, None
    session.record = node.record
    try:
        try:
            session.join()
            device.start()
            started = session.clock()
            (_run_real_time if node.info.real_time else _run_lock_step)(
                session, node, device, steps
            )
        finally:
            session.stop.settle()
            seconds = 0.0 if started is None else session.clock() - started
            device.close()
    except Exception as error:
        if isinstance(error, InputError) and started is None:
            session.leave(Ending.of(error))
            raise
        ending, wait_s = Ending.of(error), 0.0 if isinstance(error, RunEnded) else FAREWELL_S
    ending = node.record.finish(ending, node.rejected + session.rejected, loop_seconds=seconds)
    session.leave(ending, wait_s)
    return ending


def _run_lock_step(session: Session, node: PlantNode, device: Device, steps: int) -> None:
    """Each tick waits for its delivery, however empty. Hardware does not wait with its input on."""
    patience_s = max(STALL_S, node.info.timeout_ticks * (node.info.period_s or 0.0))
    for tick in range(steps):
        frame = node.measure(device.read(), sent_at := session.clock())
        session.link.send(frame or encode(Delivery(tick, [])))
        while not _listen(session, node, IDLE_S):
            if session.clock() > sent_at + patience_s:
                device.pause()
        device.write(*node.decide())
    node.close_tick(device.read())


def _run_real_time(session: Session, node: PlantNode, device: Device, steps: int) -> None:
    """Deadlines are absolute. An overrun skips ticks, and never makes up for them."""
    period, clock = node.info.period_s or 0.0, session.clock
    begins = clock()
    for step in range(steps + 1):
        skipped = 0
        if not device.self_timed:
            skipped = max(math.ceil((clock() - begins) / period - 0.5), 0)
            begins += skipped * period
            _listen_until(session, node, begins)
        reading = device.read()
        if device.keeps_moving and skipped:
            reading, skipped = reading._replace(elapsed=1 + skipped), 0
        if step == steps:
            node.close_tick(reading, skipped)
            return
        now = clock()
        if device.self_timed:
            begins = now
        if frame := node.measure(reading, now, skipped):
            session.link.send(frame)
        deadline = begins + device.write_by * period
        if device.self_timed:
            _await_command(session, node, now, deadline)
        else:
            _listen_until(session, node, deadline)
        overrun = device.keeps_moving and clock() > begins + period
        device.write(*node.decide(overrun))
        begins += period


def _await_command(session: Session, node: PlantNode, start: float, deadline: float) -> None:
    """A board times the switch itself, so its input is sent on as early as it is known."""
    _listen(session, node, 0)
    while not node.has_best_input:
        left = ((start + deadline) / 2 if node.has_input else deadline) - session.clock()
        if left <= 0:
            return
        _listen(session, node, min(left, IDLE_S))


def _listen_until(session: Session, node: PlantNode, deadline: float) -> None:
    while (left := deadline - session.clock()) > 0:
        _listen(session, node, min(left, IDLE_S))


def _listen(session: Session, node: PlantNode, timeout: float) -> bool:
    """Handle one message. Returns whether it was a delivery."""
    message = session.receive(timeout)
    if isinstance(message, Delivery):
        for packet in message.packets:
            node.receive(packet, session.clock())
        return True
    if isinstance(message, Adjust):
        if message.stop:
            raise Interrupted(INTERRUPTED.reason)
        if message.setpoint is not None:
            node.change_setpoint(message.setpoint)
    return False
