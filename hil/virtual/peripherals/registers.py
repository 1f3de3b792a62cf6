"""ST's registers under the names of RM0008 (F1) and RM0090 (F4). A test compares them with ST's SVD files.

A class is a register: OFFSET, then a mask for each field. A name that ends in _F1 or _F4 is that family's.
"""

from hil.virtual.peripherals.base import bit, bits

BASES_F1 = {
    "USART2": 0x4000_4400, "USART3": 0x4000_4800, "AFIO": 0x4001_0000, "GPIOA": 0x4001_0800,
    "GPIOB": 0x4001_0C00, "GPIOC": 0x4001_1000, "GPIOD": 0x4001_1400, "USART1": 0x4001_3800,
    "RCC": 0x4002_1000, "FLASH": 0x4002_2000,
}  # fmt: skip
BASES_F4 = {
    "USART2": 0x4000_4400, "USART3": 0x4000_4800, "PWR": 0x4000_7000, "USART1": 0x4001_1000,
    "GPIOA": 0x4002_0000, "GPIOB": 0x4002_0400, "GPIOC": 0x4002_0800, "GPIOD": 0x4002_0C00,
    "RCC": 0x4002_3800, "FLASH": 0x4002_3C00,
}  # fmt: skip

# The bus of each peripheral that has a clock to enable, and its bit in that bus's ENR and RSTR.
GATES_F1 = {
    "AFIO": ("APB2", 0), "GPIOA": ("APB2", 2), "GPIOB": ("APB2", 3), "GPIOC": ("APB2", 4),
    "GPIOD": ("APB2", 5), "USART1": ("APB2", 14), "USART2": ("APB1", 17), "USART3": ("APB1", 18),
    "WWDG": ("APB1", 11),
}  # fmt: skip
GATES_F4 = {
    "GPIOA": ("AHB1", 0), "GPIOB": ("AHB1", 1), "GPIOC": ("AHB1", 2), "GPIOD": ("AHB1", 3),
    "USART1": ("APB2", 4), "USART2": ("APB1", 17), "USART3": ("APB1", 18), "PWR": ("APB1", 28),
    "WWDG": ("APB1", 11),
}  # fmt: skip
ENABLES_F1 = {"APB2": 0x18, "APB1": 0x1C}
RESETS_F1 = {"APB2": 0x0C, "APB1": 0x10}
ENABLES_F4 = {"AHB1": 0x30, "APB1": 0x40, "APB2": 0x44}
RESETS_F4 = {"AHB1": 0x10, "APB1": 0x20, "APB2": 0x24}


class RCC_CR:
    OFFSET = 0x00
    HSION, HSIRDY, HSEON, HSERDY, HSEBYP, PLLON, PLLRDY = map(bit, (0, 1, 16, 17, 18, 24, 25))


class RCC_CFGR_F1:
    OFFSET = 0x04
    SW, SWS, HPRE, PPRE1, PPRE2 = bits(1, 0), bits(3, 2), bits(7, 4), bits(10, 8), bits(13, 11)
    PLLSRC, PLLXTPRE, PLLMUL = bit(16), bit(17), bits(21, 18)


class RCC_PLLCFGR_F4:
    OFFSET = 0x04
    PLLM, PLLN, PLLP, PLLSRC = bits(5, 0), bits(14, 6), bits(17, 16), bit(22)


class RCC_CFGR_F4:
    OFFSET = 0x08
    SW, SWS, HPRE, PPRE1, PPRE2 = bits(1, 0), bits(3, 2), bits(7, 4), bits(12, 10), bits(15, 13)


class PWR_CR_F4:
    OFFSET = 0x00
    VOS, ODEN, ODSWEN = bits(15, 14), bit(16), bit(17)


class PWR_CSR_F4:
    OFFSET = 0x04
    VOSRDY, ODRDY, ODSWRDY = map(bit, (14, 16, 17))


class FLASH_ACR_F1:
    OFFSET = 0x00
    LATENCY, PRFTBE, PRFTBS = bits(2, 0), bit(4), bit(5)


class FLASH_ACR_F4:
    OFFSET = 0x00
    PRFTEN, ICEN, DCEN, ICRST, DCRST = map(bit, (8, 9, 10, 11, 12))


class FLASH_KEYR:
    OFFSET = 0x04


class FLASH_OPTKEYR:
    OFFSET = 0x08


class FLASH_SR_F1:
    OFFSET = 0x0C
    BSY, PGERR, WRPRTERR, EOP = map(bit, (0, 2, 4, 5))


class FLASH_SR_F4:
    OFFSET = 0x0C
    EOP, WRPERR, PGAERR, PGPERR, PGSERR, BSY = map(bit, (0, 4, 5, 6, 7, 16))


class FLASH_CR_F1:
    OFFSET = 0x10
    PG, PER, MER, OPTPG, OPTER, STRT, LOCK, OPTWRE = map(bit, (0, 1, 2, 4, 5, 6, 7, 9))


class FLASH_CR_F4:
    OFFSET = 0x10
    PG, SER, MER, MER1, STRT, EOPIE, LOCK = map(bit, (0, 1, 2, 15, 16, 24, 31))
    SNB, PSIZE = bits(7, 3), bits(9, 8)


class FLASH_AR_F1:
    OFFSET = 0x14


class FLASH_OBR_F1:
    OFFSET = 0x1C
    RDPRT = bit(1)


class FLASH_WRPR_F1:
    OFFSET = 0x20


class FLASH_OPTCR_F4:
    OFFSET = 0x14
    OPTLOCK, OPTSTRT, RDP, NWRP = bit(0), bit(1), bits(15, 8), bits(27, 16)


class FLASH_OPTCR1_F4:
    OFFSET = 0x18


class AFIO_MAPR_F1:
    OFFSET = 0x04
    USART1_REMAP, USART2_REMAP, USART3_REMAP, SWJ_CFG = bit(2), bit(3), bits(5, 4), bits(26, 24)


# Registers whose fields are one a pin.
GPIO_F1 = {"CRL": 0x00, "CRH": 0x04, "IDR": 0x08, "ODR": 0x0C, "BSRR": 0x10, "BRR": 0x14}
GPIO_F4 = {"MODER": 0x00, "IDR": 0x10, "ODR": 0x14, "BSRR": 0x18, "AFRL": 0x20, "AFRH": 0x24}


class USART_SR:
    OFFSET = 0x00
    FE, ORE, RXNE, TC, TXE = map(bit, (1, 3, 5, 6, 7))


class USART_DR:
    OFFSET = 0x04


class USART_BRR:
    OFFSET = 0x08


class USART_CR1:
    OFFSET = 0x0C
    RE, TE, RXNEIE, TCIE, TXEIE, PCE, M, UE = map(bit, (2, 3, 5, 6, 7, 10, 12, 13))


class USART_CR1_F4:
    OFFSET = 0x0C
    OVER8 = bit(15)


USART_INTERRUPTS = {"USART1": 37, "USART2": 38, "USART3": 39}
