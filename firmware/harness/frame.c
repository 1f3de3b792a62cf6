#include "frame.h"

#include <stddef.h>
#include <string.h>

#include "crc32.h"

#define HEADER_BYTES offsetof(frame_t, data)
#define OVERHEAD     (HEADER_BYTES + sizeof(uint32_t))

_Static_assert(sizeof(frame_t) < 254, "a longer frame would need COBS's code for a run with no zero");

static void append(frame_parser_t *parser, uint8_t byte)
{
    if (parser->length < sizeof(frame_t)) {
        ((uint8_t *)&parser->frame)[parser->length] = byte;
    }
    if (parser->length <= sizeof(frame_t)) { /* one past the end stands for any frame that is too long */
        parser->length++;
    }
    parser->inverted_crc = ~crc32_add(~parser->inverted_crc, byte);
}

static int finish(frame_parser_t *parser)
{
    uint32_t length = parser->length;
    bool valid = parser->run == 0 && length >= OVERHEAD && length <= sizeof(frame_t) &&
                 ~parser->inverted_crc == CRC32_RESIDUE;
    parser->length = 0;
    parser->inverted_crc = 0;
    parser->run = 0;
    parser->zero_owed = false;
    return valid ? (int)(length - OVERHEAD) : -1;
}

int frame_parse(frame_parser_t *parser, uint8_t byte)
{
    if (byte == 0) {
        return finish(parser);
    }
    if (parser->run > 0) {
        parser->run--;
        append(parser, byte);
        return -1;
    }
    if (parser->zero_owed) {
        append(parser, 0);
    }
    parser->zero_owed = true;
    parser->run = byte - 1;
    return -1;
}

void frame_send(frame_t *frame, uint32_t size, void (*put)(uint8_t))
{
    const uint8_t *next = (const uint8_t *)frame;
    const uint8_t *end = next + size + OVERHEAD;
    uint32_t crc = crc32(next, HEADER_BYTES + size);
    memcpy(frame->data + size, &crc, sizeof crc);

    for (;;) {
        const uint8_t *zero = next;
        while (zero < end && *zero != 0) {
            zero++;
        }
        put((uint8_t)(zero - next + 1));
        while (next < zero) {
            put(*next++);
        }
        if (zero == end) {
            break;
        }
        next++;
    }
    put(0);
}
