/* The STM32F7's pins are connected as the F4's are. */
#include "../f4/pins.h"
