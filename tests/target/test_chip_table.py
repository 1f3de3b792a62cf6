"""The chip table, against sources that we did not write."""

import re
from collections import Counter
from importlib.resources import files
from pathlib import Path

import pytest
from pyocd.board.board_ids import BOARD_ID_TO_INFO

from hil.errors import DoesNotFit, InputError
from hil.probe.slots import Slot
from hil.runner.plan import make_plan
from hil.spec import RunSpec
from hil.suite.opening import builtin_suite
from hil.target.board import bare_board, find_board, known_boards, listed_boards
from hil.target.chip import AXI_RAM_BASE, FLASH_KIB_BY_LETTER, KIB, RAM_BASE
from hil.target.families import all_dies, find_chip
from hil.toolchain.board_config import board_config
from tests.support.svd import svd_values

# ST has the IDs from 0700 on; two in that range went to other makers.
ST_BOARD_IDS = [
    board_id
    for board_id, info in BOARD_ID_TO_INFO.items()
    if "0700" <= board_id < "0900" and info.target.startswith("stm32") and board_id not in ("0766", "0840")
]


def test_every_assumed_part_can_be_named_again():
    """`hil rack scan` writes such a name into a rack file."""
    for die in all_dies():
        for flash_kib in (None, *FLASH_KIB_BY_LETTER.values()):
            assumed = die.assumed_part(flash_kib)
            named = find_chip(bare_board(assumed).name)
            assert (named.name, named.family.name) == (assumed.name, die.family.name)
            assert named.ram_kib <= assumed.ram_kib


@pytest.mark.parametrize("name", ["STM32L476RG", "stm32l476rgt6", "stm32l476xg", "STM32L476RGTx"])
def test_a_part_number_may_be_written_in_several_ways(name):
    chip = find_chip(name)
    assert (chip.dev_id, chip.flash_kib, chip.ram_kib) == (0x415, 1024, 96)


@pytest.mark.parametrize("name", ["stm32n657x0", "nucleo-n657x0-q", "stm32wb05kz", "STM32MP157C"])
def test_a_family_that_is_left_out_is_refused_by_name(name):
    with pytest.raises(InputError, match=r"does not support the STM32(N6|WB0|MP1)\."):
        find_board(name)


def counts_in_the_manual(column):
    manual = (Path(__file__).parents[2] / "docs" / "boards.md").read_text()
    rows = re.findall(r"^\| (\w+\+?) \|.*\| (\d+) \| (\d+) \|$", manual, re.MULTILINE)
    return Counter({family: int(counts[column]) for family, *counts in rows})


def test_the_manual_counts_sts_boards_by_family():
    boards = listed_boards()
    families = (boards[board_id].chip.family.name for board_id in ST_BOARD_IDS)
    assert counts_in_the_manual(0) == Counter(families)


@pytest.mark.slow
def test_sts_boards_get_a_plan_for_the_built_in_suite_or_a_reason():
    by_id = listed_boards() | {i: board for board in known_boards().values() for i in board.stlink_board_ids}
    boards = [by_id[board_id] for board_id in ST_BOARD_IDS]
    suite, reasons, fitted = builtin_suite(), {}, {}
    for board in sorted(boards, key=lambda board: (board.chip.ram_kib, board.chip.flash_kib)):
        # The same code fits any chip with no less memory, so of each kind only the smallest are built.
        chip, kind = board.chip, (board.chip.core, board_config(board).folder)
        flash_kib = chip.flash_kib if board.code_in == "flash" else 0
        if chip in reasons or (kind in fitted and flash_kib >= fitted[kind]):
            continue
        # Where RAM is short, clang's larger images decide. Elsewhere that would only add a runtime library
        # for each core, which takes most of the time.
        is_short = board.code_in == "ram" and chip.ram_kib < 32
        try:
            plan = make_plan(suite, Slot(board, ""), RunSpec(toolchain="clang" if is_short else None))
        except DoesNotFit as error:
            reasons[chip] = error.cause
            continue
        assert {case.model.name for case in plan.cases} == {"a", "b"}
        sizes = plan.runtime.image.sizes
        assert is_short or 1.5 * (sizes.ram + (0 if flash_kib else sizes.flash)) < chip.ram_kib * KIB
        assert not flash_kib or 1.5 * sizes.flash < flash_kib * KIB
        fitted[kind] = flash_kib
    holding = Counter(board.chip.family.name for board in boards if board.chip not in reasons)
    assert (len(boards), holding.total() >= 100) == (115, True)
    assert counts_in_the_manual(1) == holding
    for chip, reason in reasons.items():
        assert re.search(rf"needs (about )?[\d,]+ bytes of RAM.* has {chip.ram_kib * KIB:,}", reason)


@pytest.mark.parametrize(
    ("svd", "part"),
    [
        ("STM32F0xx.svd", "F091RC"),
        ("STM32F103xx.svd", "F103RB"),
        ("STM32F41x.svd", "F407VG"),
        ("STM32F429x.svd", "F429ZI"),
        ("STM32L0x1.svd", "L031K6"),
        ("STM32L4x2.svd", "L432KC"),
        ("STM32L4x5.svd", "L475VG"),
    ],
)
def test_the_registers_that_the_host_uses_agree_with_the_svd(svd, part):
    values, family = svd_values(svd), find_chip(f"STM32{part}").family
    flags, pin = family.reset_flags, values.get("RCC_CSR_PINRSTF") or values["RCC_CSR_PADRSTF"]
    assert (family.debug.base, family.watchdog_base) == (values["DBGMCU_IDCODE"], values["IWDG_KR"])
    assert flags.register == values["RCC_CSR"]
    assert (1 << flags.pin, 1 << flags.software) == (pin, values["RCC_CSR_SFTRSTF"])
    assert 1 << flags.rmvf == values["RCC_CSR_RMVF"]
    assert family.option_bytes.register in {values.get(f"FLASH_{name}") for name in ("OBR", "OPTR", "OPTCR")}


def modm_devices(pattern="stm32*"):
    from modm_devices.parser import DeviceParser

    for path in sorted(Path(str(files("modm_devices"))).glob(f"resources/devices/stm32/{pattern}.xml")):
        yield from DeviceParser().parse(str(path)).get_devices()


def contiguous_kib(memories, start):
    sizes = {int(memory["start"], 0): int(memory["size"]) for memory in memories}
    end = start
    while sizes.get(end):
        end += sizes[end]
    return (end - start) // KIB


@pytest.mark.slow
def test_cores_and_ram_agree_with_modm():
    parts = {}
    for device in modm_devices():
        ids = device.identifier
        if ids.get("core") not in ("m0", "m4") or (ids.family, ids.get("core")) == ("wl", "m4"):  # no second
            parts.setdefault((ids.family, ids.name, ids.size, ids.get("variant")), device)
    chips = [(chip, part) for part in parts.values() if (chip := find_chip(part.partname.split("@")[0]))]
    assert len(chips) > 450
    too_much, too_little = set(), set()
    for chip, part in chips:
        core = part.get_driver("core")
        assert (core["type"].replace("+", "plus").rstrip("fd"), core.get("fpu")) == (
            chip.core.name,
            chip.core.fpu,
        )
        assert contiguous_kib(core["memory"], AXI_RAM_BASE) == chip.axi_ram_kib, chip.name
        ram_kib = contiguous_kib(core["memory"], RAM_BASE)
        if chip.family.name in ("L4", "L4+", "G4") and chip.dev_id != 0x415:
            # modm lists a second RAM at its other address only, and not where it follows the first.
            ram_kib = (
                sum(int(m["size"]) for m in core["memory"] if m["name"].startswith(("sram", "ccm"))) // KIB
            )
        if ram_kib != chip.ram_kib:
            (too_much if chip.ram_kib > ram_kib else too_little).add(chip.name[5:9] + "x" + chip.name[-1])
    # For the small WLEs modm gives less than ST's data sheet does. Loading reads back, and would show it.
    assert too_much == {"WLE4x8", "WLE4xB", "WLE5x8", "WLE5xB"}
    # A later die with more RAM has the same part number, and modm counts the F303xB's CCM.
    assert too_little == {"F303xB", *(f"L15{line}x{flash}" for line in "12" for flash in "68B")}


@pytest.mark.slow
@pytest.mark.parametrize(
    "board", [b for b in known_boards().values() if b.uart], ids=lambda board: board.name
)
def test_serial_pins_agree_with_modm(board):
    name, uart = board.chip.name.lower(), board.uart
    device = next(each for each in modm_devices(f"{name[:7]}-*") if each.partname.startswith(name))
    pins = {f"P{pin['port'].upper()}{pin['pin']}": pin for pin in device.get_driver("gpio")["gpio"]}
    settings = board.chip.flash_family.serial_settings(uart)
    if "USART_REMAP" in settings:  # modm lists an F1's pins by remap group
        (remap,) = (
            r
            for r in device.get_driver("gpio")["remap"]
            if r["driver"] + r.get("instance", "") == uart.name.lower()
        )
        (group,) = (g for g in remap["group"] if int(g["id"]) == settings["USART_REMAP"])
        found = {s["name"]: f"P{s['port'].upper()}{s['pin']}" for s in group["signal"]}
        assert (found["tx"], found["rx"]) == (uart.tx, uart.rx)
        return
    for line, pin in (("tx", uart.tx), ("rx", uart.rx)):
        wanted = uart.name.lower(), line
        (signal,) = (
            s for s in pins[pin]["signal"] if (s["driver"] + s.get("instance", ""), s["name"]) == wanted
        )
        assert int(signal["af"]) == settings.get(f"{line.upper()}_FUNCTION", 7)
