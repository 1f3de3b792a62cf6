import time

import pytest

from hil.elf.file import Elf
from hil.probe.connection import DEMCR, connect
from hil.probe.faults import describe_stop
from hil.probe.flash import flash_image
from tests.probe.conftest import FAULTY_C
from tests.probe.images import build, virtual_slot

WILD_READ, UNDEFINED, NULL_CALL, RECURSE, SPIN, WILD_STACK, ON_PSP, FAULT_IN_HANDLER = range(8)


def stop_of(path, choice, *, catch=True, until=lambda stop: True, board="nucleo-f103rb"):
    with connect(virtual_slot(board)) as device:
        flash_image(device, path)
        device.reset_and_halt()
        if not catch:
            device.write32(DEMCR, 0)
        device.write32(Elf(path).symbol("choice").address, choice)
        deadline = time.monotonic() + 30
        while time.monotonic() < deadline:
            device.resume()
            time.sleep(0.01)
            stop = describe_stop(device, Elf(path))
            if (stop.kind != "halted" or choice == SPIN) and until(stop):
                assert describe_stop(device, Elf(path)) == stop, "asking again gives the same answer"
                return stop
    raise AssertionError(f"it never stopped: {stop}")


@pytest.mark.parametrize("catch", [True, False], ids=["caught", "inside-the-users-handler"])
def test_a_wild_read_names_its_address_line_and_caller(faulty_elf, line_of, catch):
    stop = stop_of(faulty_elf, WILD_READ, catch=catch)
    assert (stop.kind, stop.function) == ("fault", "wild_read")
    assert stop.text == (
        "HardFault: a bus error on a data access (PRECISERR) to address 0x30000000, "
        f"in wild_read at {line_of('wild read')}, called from main at {line_of('calls wild_read')}."
    )


def test_an_undefined_instruction_in_a_leaf_on_an_m4(faulty_elf, line_of):
    stop = stop_of(faulty_elf, UNDEFINED, board="nucleo-f401re")
    assert f"(UNDEFINSTR), in undefined at {line_of('undefined')}, called from main" in stop.text
    assert stop.pc == Elf(faulty_elf).symbol("undefined").address


def test_a_null_call_blames_the_caller(faulty_elf, line_of):
    stop = stop_of(faulty_elf, NULL_CALL)
    assert (stop.kind, stop.function) == ("fault", "null_call")
    assert "null function pointer" in stop.text
    assert line_of("null call") in stop.text


def test_a_fault_in_a_thread_is_read_from_the_process_stack(faulty_elf, line_of):
    stop = stop_of(faulty_elf, ON_PSP)
    assert f"{line_of('wild read')}, called from wild_read_on_psp" in stop.text


def test_endless_recursion_is_a_stack_overflow(faulty_elf, line_of):
    stop = stop_of(faulty_elf, RECURSE)
    assert (stop.kind, stop.function) == ("stack-overflow", "recurse")
    assert "the stack of 2,048 bytes ends at 0x20000000" in stop.text
    assert line_of("recursion") in stop.text


def test_a_wild_stack_pointer_is_no_overflow(faulty_elf):
    stop = stop_of(faulty_elf, WILD_STACK)
    assert (stop.kind, stop.function) == ("fault", None)
    assert "STKERR" in stop.text


def test_a_fault_in_the_handler_is_a_lockup(faulty_elf):
    stop = stop_of(faulty_elf, FAULT_IN_HANDLER, catch=False, until=lambda stop: stop.kind != "fault")
    assert stop.kind == "lockup"
    assert "UNDEFINSTR" in stop.text


def test_a_hung_core_says_where_it_is(faulty_elf, line_of):
    stop = stop_of(faulty_elf, SPIN, until=lambda stop: stop.function == "spin")
    assert stop.kind == "halted"
    assert (
        stop.text == f"The core is in spin at {line_of('spin')}, called from main at {line_of('calls spin')}."
    )


def test_without_debug_information_the_function_is_still_named(tmp_path):
    stop = stop_of(build(FAULTY_C, tmp_path, flags=()), WILD_READ)
    assert stop.text.endswith(f"in wild_read at 0x{stop.pc:08X}.")
