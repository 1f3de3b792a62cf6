/* Serves both links from one loop. It never sleeps, since a sleeping core can lose its debugger, and it
 * enables no peripheral's interrupt, so none can land in a measurement. */
#include "exchange.h"
#include "platform.h"
#include "serve.h"
#include "uart_link.h"

#ifdef HIL_NO_UART
#define HAS_UART 0
#else
#define HAS_UART 1
#endif

int main(void)
{
    serve_start();
    for (;;) {
        watchdog_refresh();
        int byte = HAS_UART ? usart_poll() : -1;
        if (byte >= 0) {
            uart_link_receive((uint8_t)byte);
        } else if (g_request.go) {
            g_request.go = 0;
            serve_request();
            /* The host sees the halt in DHCSR, so it need not poll the memory that is being timed. */
            halt_for_debugger();
        }
    }
}
