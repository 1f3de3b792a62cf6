#include "uart_link.h"

#include <string.h>

#include "exchange.h"
#include "frame.h"
#include "platform.h"
#include "serve.h"

enum kind {
    KIND_REQUEST = 1, /* host: chunk `index` of the request */
    KIND_RUN = 2,     /* host: the sizes of the request and of the reply that it wants */
    KIND_FETCH = 3,   /* host: the reply chunks that it lacks */
    KIND_MISSING = 4, /* board: the request chunks that it lacks; none means that it has started */
    KIND_REPLY = 5,   /* board: chunk `index` of the reply */
};

#define CHUNKS_MAX 1024u /* 240 KiB */

HARNESS_STATE static frame_parser_t parser;

HARNESS_STATE static struct {
    uint8_t tag;
    bool served;
    uint32_t reply_size;
    uint32_t arrived[CHUNKS_MAX / 32];
} transfer;

static void store_chunk(const frame_t *frame, uint32_t size)
{
    uint32_t offset = frame->index * FRAME_DATA_MAX;
    if (frame->index < CHUNKS_MAX && offset + size <= sizeof(request_t) + hil_in_bytes) {
        memcpy(hil_request_area + offset, frame->data, size);
        transfer.arrived[frame->index / 32] |= 1u << frame->index % 32;
    }
}

/* This and the next are not inlined: their frames must be off the stack while a model runs. */
__attribute__((noinline)) static void send_chunk(uint16_t index)
{
    uint32_t offset = index * FRAME_DATA_MAX;
    if (offset >= transfer.reply_size) {
        return;
    }
    uint32_t left = transfer.reply_size - offset;
    uint32_t size = left < FRAME_DATA_MAX ? left : FRAME_DATA_MAX;
    frame_t frame = {.kind = KIND_REPLY, .tag = transfer.tag, .index = index};
    memcpy(frame.data, hil_reply_area + offset, size);
    frame_send(&frame, size, usart_put);
}

__attribute__((noinline)) static bool report_missing(uint32_t request_size)
{
    frame_t frame = {.kind = KIND_MISSING, .tag = transfer.tag};
    uint32_t size = 0;
    for (uint16_t index = 0; index * FRAME_DATA_MAX < request_size && size < FRAME_DATA_MAX; index++) {
        if (!(transfer.arrived[index / 32] & 1u << index % 32)) {
            memcpy(frame.data + size, &index, sizeof index);
            size += sizeof index;
        }
    }
    frame_send(&frame, size, usart_put);
    return size > 0;
}

static void run(const frame_t *frame, uint32_t size)
{
    struct {
        uint32_t request, reply;
    } sizes;
    if (size != sizeof sizes) {
        return;
    }
    memcpy(&sizes, frame->data, sizeof sizes);
    if (sizes.request > CHUNKS_MAX * FRAME_DATA_MAX || sizes.reply > sizeof(reply_t) + hil_class_bytes) {
        return;
    }
    if (report_missing(sizes.request) || transfer.served) {
        return;
    }
    serve_request();
    transfer.served = true;
    transfer.reply_size = sizes.reply;
    for (uint16_t index = 0; index * FRAME_DATA_MAX < sizes.reply; index++) {
        send_chunk(index);
    }
}

static void fetch(const frame_t *frame, uint32_t size)
{
    uint16_t index;
    for (uint32_t at = 0; at + sizeof index <= size; at += sizeof index) {
        memcpy(&index, frame->data + at, sizeof index);
        send_chunk(index);
    }
}

void uart_link_receive(uint8_t byte)
{
    int size = frame_parse(&parser, byte);
    if (size < 0) {
        return;
    }
    const frame_t *frame = &parser.frame;
    if (frame->tag != transfer.tag) {
        memset(&transfer, 0, sizeof transfer);
        transfer.tag = frame->tag;
    }
    if (frame->kind == KIND_REQUEST) {
        store_chunk(frame, (uint32_t)size);
    } else if (frame->kind == KIND_RUN) {
        run(frame, (uint32_t)size);
    } else if (frame->kind == KIND_FETCH) {
        fetch(frame, (uint32_t)size);
    }
}
