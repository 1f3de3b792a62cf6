"""The UART link against the real firmware, over lines that lose, change and invent bytes."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest

from hil.errors import RigError
from hil.link.frames import Frame, FrameKind, FrameReader
from hil.pipeline import run_suite
from hil.spec import RunSpec
from hil.suite.opening import builtin_suite
from tests.support.bad_line import Faults, free_port, relay
from tests.support.running import F407, session_for, virtual_slot


@pytest.fixture(scope="module")
def suite():
    return builtin_suite()


@contextlib.contextmanager
def slot_behind(**line):
    port = free_port()
    with relay(port, **line) as url:
        yield virtual_slot(F407, f"tcp={port}", url)


def run_over(suite, **line):
    few = replace(suite, models=(suite.models[1].select(slice(40)),))
    with slot_behind(**line) as slot:
        (run,) = run_suite(few, [slot], RunSpec(links=("uart",), forms=("int8",), baud=115_200)).runs
    return run


def rewriting(change):
    """A line on which whole frames are changed and given a right CRC again."""
    reader = FrameReader()
    return lambda data: b"".join(change(frame).encode() for frame in reader.feed(data))


@pytest.mark.exhaustive
def test_a_thousand_faults_change_no_byte(suite, monkeypatch):
    monkeypatch.setattr("hil.link.uart._QUIET_ON_A_BAD_LINE_S", 0.03)
    model = suite.models[1]
    outward, back = Faults(seed=1, every=300), Faults(seed=2, every=300)
    with slot_behind(to_board=outward, to_host=back) as slot, session_for(suite, slot) as session:
        batches = list(session.stream("b", model.float_windows, "uart"))
        retries = session.traffic().retries
    assert outward.count + back.count > 1000
    assert retries > 500
    assert np.array_equal(np.concatenate([batch.outputs for batch in batches]), model.outputs)
    assert np.array_equal(np.concatenate([batch.quantized for batch in batches]), model.int8_windows)


@pytest.mark.sweep
@pytest.mark.parametrize(
    ("direction", "kind"), [("to_board", FrameKind.REQUEST), ("to_host", FrameKind.REPLY)]
)
def test_damage_that_slips_past_the_frames_is_a_rig_error_and_no_mismatch(suite, direction, kind):
    def change(frame):
        hit = frame.kind == kind and frame.index == 1 and len(frame.data) > 130  # past any handshake
        return (
            replace(frame, data=frame.data[:-8] + bytes([frame.data[-8] ^ 1]) + frame.data[-7:])
            if hit
            else frame
        )

    run = run_over(suite, **{direction: rewriting(change)})
    assert (run.verdict, run.wrong_windows, run.done) == ("error", (), 0)
    assert "damaged" in run.rig_error


@pytest.mark.slow
def test_the_replies_of_an_earlier_run_are_not_believed(suite):
    recorded = []
    assert run_over(suite, to_host=lambda data: recorded.append(data) or data).verdict == "pass"
    old = [frame for frame in FrameReader().feed(b"".join(recorded)) if frame.kind == FrameKind.REPLY]

    def replay(frame):
        """The earlier handshake, even under the present tag."""
        stale = frame.kind == FrameKind.REPLY and frame.index < 2
        return replace(old[frame.index], tag=frame.tag) if stale else frame

    run = run_over(suite, to_host=rewriting(replay))
    assert (run.verdict, run.done) == ("error", 0)
    assert "another request" in run.rig_error


def test_bytes_left_in_a_bridge_are_passed_over(suite):
    left_over = [b"boot\r\n" + Frame(FrameKind.REPLY, 7, 0, b"old").encode() + b"\x05hal"]
    assert (
        run_over(suite, to_host=lambda data: (left_over.pop() if left_over else b"") + data).verdict == "pass"
    )


def test_a_port_that_eats_xoff_fails_the_handshake(suite):
    run = run_over(suite, to_board=lambda data: data.replace(b"\x13", b""))
    assert (run.verdict, run.done) == ("error", 0)


@pytest.mark.slow
def test_an_unwired_port_names_the_pins(suite):
    with slot_behind(to_board=lambda data: b"") as slot, session_for(suite, slot) as session:
        with pytest.raises(RigError, match=r"(?s)does not answer.*PA2.*--link memory"):
            session.conditions("uart")
        assert np.array_equal(
            session.outputs("a", suite.models[0].int8_windows[:4]), suite.models[0].outputs[:4]
        )
