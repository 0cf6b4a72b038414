/* A sampling event, and the ring buffer through which the kernel hands over its records. */
#pragma once

#include <linux/perf_event.h>

#include "core/kernel/kernel.h"

typedef struct RingRequest {
    EventCode code;
    Target target;
    uint64_t period, sample_type;
    size_t size;     /* rounded up to a power of two of pages */
    bool overwrites; /* it is never drained, and never full */
} RingRequest;

/* A zeroed Ring is closed. */
typedef struct Ring {
    int fd; /* readable whenever another half of the ring has been written */
    struct perf_event_mmap_page *control;
    const char *data;
    size_t size;
} Ring;

/* It samples from now on. */
int ring_open(Ring *ring, const RingRequest *request);
void ring_close(Ring *ring);

/* Has another event of the same CPU write its records here. */
int ring_take_samples_of(const Ring *ring, int event);

/* The body is `header->size` less the header, in one piece, and is valid during the call. */
typedef void RecordHandler(void *context, const struct perf_event_header *header, const void *body);

/*
 * Hands over the records that are there now, and so never more than a ring's worth. Returns how many, or
 * -EBADMSG if one made no sense; then the rest are skipped.
 */
int ring_drain(Ring *ring, RecordHandler *handle, void *context);
