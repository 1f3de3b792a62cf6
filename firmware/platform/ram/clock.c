/* The host has just reset the chip, and an image in RAM keeps that clock. */
#include "board_config.h"
#include "platform.h"

clock_state_t clock_start(void)
{
    return (clock_state_t){.core_hz = BOARD_RESET_HZ, .usart_hz = BOARD_RESET_HZ};
}

/* No cache holds RAM: an image in RAM turns none on. */
void empty_caches(void)
{
}
