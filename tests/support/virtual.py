"""Tiny firmware, compiled straight with the bundled clang, and a virtual board to call it on."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace

import serial
from elftools.elf.elffile import ELFFile
from pyocd.core.session import Session
from pyocd.core.target import Target
from pyocd.probe.aggregator import DebugProbeAggregator

F103, F407 = "nucleo-f103rb", "stm32f407g-disc1"
FLASH, RAM = 0x0800_0000, 0x2000_0000
DHCSR, DEMCR, DWT_CTRL, CYCCNT, CPACR = 0xE000_EDF0, 0xE000_EDFC, 0xE000_1000, 0xE000_1004, 0xE000_ED88
CFSR, HFSR, DFSR, BFAR = 0xE000_ED28, 0xE000_ED2C, 0xE000_ED30, 0xE000_ED38
IACCVIOL, IBUSERR, PRECISERR, IMPRECISERR, STKERR, BFARVALID = (1 << n for n in (0, 8, 9, 10, 12, 15))
UNDEFINSTR, INVSTATE, NOCP, UNALIGNED, DIVBYZERO = (1 << n for n in (16, 17, 19, 24, 25))
SCRATCH, STACK_TOP = RAM + 0x1000, RAM + 0x4000

S_HALT, S_SLEEP, S_LOCKUP, S_RESET_ST = (1 << n for n in (17, 18, 19, 25))

CORTEX_M0 = ("--target=thumbv6m-none-eabi", "-mcpu=cortex-m0")
CORTEX_M3 = ("--target=thumbv7m-none-eabi", "-mcpu=cortex-m3")
CORTEX_M4 = ("--target=thumbv7em-none-eabihf", "-mcpu=cortex-m4", "-mfpu=fpv4-sp-d16")

# Every exception but reset goes to `unexpected`, unless the firmware defines a handler for it.
_START = f"""
    .syntax unified
    .section .vectors, "a"
    .word {STACK_TOP}, idle, unexpected, on_hard_fault
    .word unexpected, unexpected, on_usage_fault, 0, 0, 0, 0, on_svc, unexpected, 0, on_pendsv, on_systick
    .fill 28, 4, 0
    .word on_timer
    .fill 9, 4, 0
    .word on_usart2
    .text
    .global idle, returned, unexpected
    .thumb_func
idle: b idle
    .thumb_func
unexpected: b unexpected
    .thumb_func
returned: bkpt
"""
_HANDLERS = ("on_hard_fault", "on_usage_fault", "on_svc", "on_pendsv", "on_systick", "on_timer", "on_usart2")
_LAYOUT = f"""
ENTRY(idle)
{" ".join(f"PROVIDE({name} = unexpected);" for name in _HANDLERS)}
SECTIONS {{
    .text {FLASH} : {{ KEEP(*(.vectors)) *(.text*) *(.rodata*) *(.data*) . = ALIGN(4); }}
    .bss {RAM + 0x800} (NOLOAD) : {{ *(.bss*) }}
    /DISCARD/ : {{ *(.ARM.exidx*) }}
}}
"""


@dataclass(frozen=True)
class Firmware:
    elf: object
    content: bytes
    symbols: dict


def build(folder, source, *flags):
    """`source` is a .c or .S file."""
    (folder / "start.S").write_text(_START)
    (folder / "layout.ld").write_text(_LAYOUT)
    zig = [sys.executable, "-m", "ziglang"]
    options = ["-O2", "-ffreestanding", "-Wall", "-Wextra", "-Werror", "-Wno-unused-command-line-argument"]
    subprocess.run([*zig, "clang", *options, *flags, "-c", "start.S", source], cwd=folder, check=True)
    link = ["ld.lld", "-n", "-T", "layout.ld", "start.o", f"{source.stem}.o", "-o", "firmware.elf"]
    subprocess.run([*zig, *link], cwd=folder, check=True)
    with (folder / "firmware.elf").open("rb") as file:
        elf = ELFFile(file)
        symbols = {s.name: s["st_value"] & ~1 for s in elf.get_section_by_name(".symtab").iter_symbols()}
        return Firmware(folder / "firmware.elf", elf.get_section_by_name(".text").data(), symbols)


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.002)


class Rig:
    """An open pyOCD session on a virtual board that holds test firmware."""

    def __init__(self, session, firmware):
        self.session = session
        self.probe = session.probe
        self.target = session.target
        self.symbols = firmware.symbols if firmware else {}

    def restart(self):
        self.target.reset_and_halt()
        self.target.set_vector_catch(Target.VectorCatch.HARD_FAULT)

    def prepare(self, function, *arguments):
        """`function` is a name or an address."""
        address = self.symbols[function] if isinstance(function, str) else function
        values = {"sp": STACK_TOP, "lr": self.symbols["returned"] | 1, "pc": address}
        values |= {f"r{number}": value & 0xFFFF_FFFF for number, value in enumerate(arguments)}
        self.target.write_core_registers_raw(list(values), list(values.values()))

    def start(self, function, *arguments):
        self.prepare(function, *arguments)
        self.target.resume()

    def wait(self):
        wait_until(lambda: self.target.read32(DHCSR) & (S_HALT | S_LOCKUP))

    def result(self):
        self.wait()
        assert self.register("pc") == self.symbols["returned"], (
            hex(self.target.read32(CFSR)),
            self.violations,
        )
        return self.register("r0")

    def call(self, function, *arguments):
        self.start(function, *arguments)
        return self.result()

    def store(self, settings):
        """Has the firmware write each value to its address."""
        for address, value in settings.items():
            self.call("store", address, value)

    def store_at_once(self, *pairs):
        """Starts firmware that writes each pair's value to its address, a few cycles apart."""
        self.target.write_memory_block32(SCRATCH, [word for pair in pairs for word in pair])
        self.start("store_all", SCRATCH, len(pairs))

    def becomes_set(self, address, mask):
        limit = 100_000
        return self.call("await_bits", address, mask, limit) < limit

    def start_counter(self):
        self.store({DWT_CTRL: 1})

    def serial(self, baud=115_200):
        return serial.serial_for_url(self.probe.serial_port, baud, timeout=60)

    def fault_of(self, function, *arguments):
        """CFSR, once the call has ended in a HardFault."""
        self.start(function, *arguments)
        self.wait()
        assert self.register("xpsr") & 0x1FF == 3
        return self.target.read32(CFSR)

    def register(self, name):
        return self.target.read_core_register_raw(name)

    @property
    def stacked_pc(self):
        return self.target.read32(self.register("sp") + 24)

    @property
    def core_mhz(self):
        return self.probe.board.chip.rcc.clocks.core_hz / 1e6

    @property
    def violations(self):
        return " ".join(self.probe.violations)


def new_session(name, **options):
    probe = DebugProbeAggregator.get_probe_with_id(f"virtual:{name}")
    quick = {"reset.post_delay": 0, "hide_programming_progress": True, "cache.enable_register": False}
    return Session(probe, no_config=True, user_script=os.devnull, options=quick | options)


@contextmanager
def rig(name, firmware=None, **options):
    """The board halted at reset. The firmware goes straight into its cells, to save the flashing."""
    with new_session(name, **options) as session:
        if firmware:
            board = session.probe.board
            with board.scheduler.hold():
                board.chip.flash.set_cells(0, firmware.content)
        opened = Rig(session, firmware)
        opened.restart()
        yield opened


# Registers as the reference manuals give them, apart from the model's own tables.
F1 = SimpleNamespace(
    RCC_CR=0x4002_1000, RCC_CFGR=0x4002_1004, APB2ENR=0x4002_1018, APB1ENR=0x4002_101C, FLASH=0x4002_2000,
    GPIOA_CRL=0x4001_0800, AFIO_MAPR=0x4001_0004,
)  # fmt: skip
F4 = SimpleNamespace(
    RCC_CR=0x4002_3800, PLLCFGR=0x4002_3804, RCC_CFGR=0x4002_3808, AHB1ENR=0x4002_3830, APB1ENR=0x4002_3840,
    FLASH=0x4002_3C00, PWR_CR=0x4000_7000, PWR_CSR=0x4000_7004, GPIOA_MODER=0x4002_0000,
    GPIOA_AFRL=0x4002_0020,
)  # fmt: skip
USART2_SR, USART2_DR, USART2_BRR, USART2_CR1 = range(0x4000_4400, 0x4000_4410, 4)


def usart_settings(name):
    """USART2 on PA2 and PA3, at 115200 baud from the reset clock."""
    if name.startswith(F103):
        pins = {F1.APB2ENR: 0b101, F1.APB1ENR: 1 << 17, F1.GPIOA_CRL: 0x4444_4B44, USART2_BRR: 69}
    else:
        pins = {F4.AHB1ENR: 1, F4.APB1ENR: 1 << 17, F4.GPIOA_MODER: 0xA800_00A0, F4.GPIOA_AFRL: 0x7700}
        pins[USART2_BRR] = 139
    return pins | {USART2_CR1: 0x200C}
