"""Every address and bit of the platform's headers, as the compiler sees it, against ST's SVD files."""

import re

import pytest

from hil.paths import shipped
from hil.target.core import M3
from hil.toolchain.compilers import find_toolchain, run_tool
from tests.support.svd import svd_values

PLATFORM = shipped("firmware") / "platform"
SHARED = ("stm32.h", "gpio.h")
F1 = ("f1/registers.h", "stm32.h", "usart_sr_dr.h")
F4 = ("f4/registers.h", "f4/system.h", "usart_sr_dr.h", *SHARED)
L4 = ("l4/registers.h", "usart_isr.h", *SHARED)
# Taken from the manuals alone: no SVD has them. The F407 has no over-drive, and one bit of VOS.
NOT_IN_SVD = {"HSI_HZ", "GPIO_BASE"}
NOT_ON_F407 = {"PWR_CR_VOS", "PWR_CR_ODEN", "PWR_CR_ODSWEN", "PWR_CSR_ODRDY", "PWR_CSR_ODSWRDY"}
# pyOCD has no SVD of an L4+, G4 or F7. The first two add these registers, and a bit to these fields.
NOT_ON_L4 = {"PWR_CR5", "PWR_CR5_R1MODE", "USART_PRESC", "RCC_PLLCFGR_PLLM", "FLASH_ACR_LATENCY"}
WRONG_IN_L4_SVD = {"DBGMCU_IDCODE_DEV_ID"}  # it has 16 bits there, and 12 in the manual


@pytest.mark.parametrize(
    ("headers_used", "svd", "absent"),
    [
        (F1, "STM32F103xx.svd", set()),
        (F4, "STM32F41x.svd", NOT_ON_F407),
        (F4, "STM32F429x.svd", set()),
        (L4, "STM32L4x5.svd", NOT_ON_L4 | WRONG_IN_L4_SVD),
        (L4, "STM32L4x2.svd", NOT_ON_L4 | WRONG_IN_L4_SVD | {"RCC_APB1ENR_USART3EN"}),
    ],
)
def test_registers_agree_with_the_svd(tmp_path, headers_used, svd, absent):
    headers = "".join((PLATFORM / name).read_text() for name in headers_used)
    macros = dict(re.findall(r"^#define (\w+)(\(\w+\))? ", headers, re.MULTILINE))
    names = sorted(macros.keys() - NOT_IN_SVD - absent)
    values = svd_values(svd)
    assert len(names) > 45
    assert [name for name in names if name not in values] == []

    lines = ['#include "gpio.h"', "#undef REGISTER", "#define REGISTER(address) (address)"]
    lines += [f'_Static_assert({n}{"(0)" if macros[n] else ""} == {values[n]:#x}u, "{n}");' for n in names]
    (tmp_path / "check.c").write_text("\n".join(lines) + "\n")
    (tmp_path / "board_config.h").write_text("")
    toolchain = find_toolchain(None)
    flags = [
        *toolchain.target_flags(M3),
        *toolchain.header_flags(),
        f"-I{PLATFORM}",
        f"-I{(PLATFORM / headers_used[0]).parent}",
        f"-I{tmp_path}",
    ]
    done = run_tool([*toolchain.compiler, *flags, "-fsyntax-only", str(tmp_path / "check.c")])
    assert done.returncode == 0, done.stdout
