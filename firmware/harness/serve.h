/* Checks the request that either link delivered, carries it out, and adds the reply's CRC. */
#ifndef HIL_SERVE_H
#define HIL_SERVE_H

/* Starts the clocks and the USART, and marks the harness as ready. */
void serve_start(void);
void serve_request(void);

#endif
