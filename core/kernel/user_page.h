/*
 * Reads a counter of the calling thread without a system call: the kernel keeps a page up to date whenever it
 * moves the event, and the CPU's own registers tell what has happened since.
 */
#pragma once

#include <linux/perf_event.h>

#include "core/base/macro.h"

typedef struct perf_event_mmap_page UserPage;

/* The two instructions that are needed, so that a test can stand in for the CPU. */
typedef struct Registers {
    uint64_t (*counter)(uint32_t number);
    uint64_t (*clock)(void);
} Registers;

/* NULL on an architecture other than x86 and arm64. */
extern const Registers *const cpu_registers;

/* Unscaled, as read() gives it. */
typedef struct UserReading {
    uint64_t value, enabled, running;
    bool live;  /* it came from a register; if not, the value is the one that the kernel last saved */
    bool timed; /* the times are of this moment, and not of the kernel's last update */
} UserReading;

/* Borrows the descriptor of an event. */
int user_page_map(const UserPage **out, int fd);
void user_page_unmap(const UserPage *page);
DEFINE_CLEANUP(const UserPage *, user_page_unmap)

/* -EOPNOTSUPP: the kernel does not allow it for this event. -EAGAIN: the page never held still. */
int user_page_read(const volatile UserPage *page, const Registers *registers, UserReading *out);
