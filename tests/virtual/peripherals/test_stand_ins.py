from tests.support.virtual import F407

RTC_ISR, USB_GRSTCTL, ADC_ISR, ADC_CR = 0x4000_280C, 0x5000_0010, 0x5004_0000, 0x5004_0008


def test_what_the_hal_waits_for_in_set_up_comes_true(plain_board):
    rig = plain_board("nucleo-l476rg")
    for init in (1, 0):
        rig.store({RTC_ISR: init << 7})
        assert rig.call("load", RTC_ISR) >> 5 == 1 | 0b110 * init  # RSF, INITF and INIT
    rig.store({USB_GRSTCTL: 1, ADC_CR: 1 << 31 | 1 << 28 | 1})
    assert [rig.call("load", address) for address in (USB_GRSTCTL, ADC_CR)] == [1 << 31, 1 << 28 | 1]
    assert rig.call("load", ADC_ISR) & 1
    rig.store({ADC_CR: 2})
    assert rig.call("load", ADC_CR) == 0


def test_a_peripheral_that_is_not_modelled_reads_as_zero_and_is_logged(board, caplog):
    caplog.set_level("INFO", "hil.virtual")
    rig = board(F407)
    rig.store({0x4000_5400: 1})
    assert rig.call("load", 0x4000_5400) == 0
    assert caplog.text.count("0x40005400, which is not modelled") == 1
