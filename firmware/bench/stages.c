#include "cases.h"

/* Timed like a kernel, it gives the cost of the measurement. */
void hil_do_nothing(void)
{
}
