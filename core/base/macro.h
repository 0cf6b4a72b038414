#pragma once

#include <assert.h>
#include <errno.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>
#include <unistd.h>

#define ELEMENTS(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF(text, first) __attribute__((format(printf, text, first)))

/* libc's MIN and MAX evaluate an argument twice. These do not, and may be nested. */
#undef MIN
#undef MAX
#define MIN(a, b) CHOOSE(a, <, b, __COUNTER__)
#define MAX(a, b) CHOOSE(a, >, b, __COUNTER__)
#define CHOOSE(a, wins, b, unique) CHOOSE_AS(a, wins, b, unique)
#define CHOOSE_AS(a, wins, b, unique)                             \
    ({                                                            \
        __typeof__((a) + (b)) a_##unique = (a), b_##unique = (b); \
        a_##unique wins b_##unique ? a_##unique : b_##unique;     \
    })

#define SWAP(a, b)                  \
    do {                            \
        __typeof__(a) first_ = (a); \
        (a) = (b);                  \
        (b) = first_;               \
    } while (0)

#define CONTAINER_OF(pointer, type, member) ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* An index that refers to nothing. */
#define NO_INDEX SIZE_MAX

/* Calls destroy(&variable) when the variable goes out of scope. */
#define CLEANUP(destroy) __attribute__((cleanup(destroy)))

/* Defines destroyp(), which fits CLEANUP, for a destructor that takes a pointer. */
#define DEFINE_CLEANUP(pointer_type, destroy)            \
    static inline void destroy##p(pointer_type *pointer) \
    {                                                    \
        if (*pointer)                                    \
            destroy(*pointer);                           \
    }

/* Moves ownership out of a CLEANUP variable. */
#define STEAL(pointer)                           \
    ({                                           \
        __typeof__(pointer) stolen_ = (pointer); \
        (pointer) = NULL;                        \
        stolen_;                                 \
    })

static inline void freep(void *pointer)
{
    free(*(void **)pointer);
}

static inline void closep(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

/* Moves a descriptor out of a CLEANUP variable. */
static inline int steal_fd(int *fd)
{
    int stolen = *fd;
    *fd = -1;
    return stolen;
}

/* Asks for memory that is about to be written. */
static inline void prefetch(const void *bytes, size_t size)
{
    enum { CACHE_LINE = 64 };

    for (size_t at = 0; at < size + CACHE_LINE - 1; at += CACHE_LINE)
        __builtin_prefetch((const char *)bytes + MIN(at, size), 1);
}

/* The failure that the last libc call reported, as a result that is sure to be negative. */
static inline int negative_errno(void)
{
    return errno > 0 ? -errno : -EIO;
}
