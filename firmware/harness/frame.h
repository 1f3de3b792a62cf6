/* Frames on the UART: COBS(kind, tag, index, data, CRC-32), then a zero. */
#ifndef HIL_FRAME_H
#define HIL_FRAME_H

#include <stdbool.h>
#include <stdint.h>

/* Large enough that framing costs 4 %, small enough that one bad byte in 2,000 leaves 7 in 8 intact. */
#define FRAME_DATA_MAX 240u

typedef struct {
    uint8_t kind;
    uint8_t tag;
    uint16_t index;
    uint8_t data[FRAME_DATA_MAX + sizeof(uint32_t)]; /* the CRC follows the data */
} __attribute__((aligned(4))) frame_t;

/* All zeros is a parser between two frames. */
typedef struct {
    frame_t frame;
    uint32_t length;
    uint32_t inverted_crc;
    uint8_t run;    /* bytes left before the next COBS code */
    bool zero_owed; /* a code has been seen, so the next one stands for a zero */
} frame_parser_t;

/* Takes one byte in a short, constant time, since the USART holds only one more.
 * Returns the size of the data when the byte completes a valid frame, else -1. */
int frame_parse(frame_parser_t *parser, uint8_t byte);

/* Appends the CRC to `size` bytes of data, and sends the frame. */
void frame_send(frame_t *frame, uint32_t size, void (*put)(uint8_t));

#endif
