#include "daemon/collector/closer.h"

#include <linux/perf_event.h>
#include <pthread.h>

#include "core/base/duration.h"

/* Opening a tracepoint waits for any that is being closed, so the thread keeps still while the loop opens
 * some. */
#define QUIET_TIME (20 * MILLISECOND)

/* Higher descriptors are closed at once. */
enum { DESCRIPTOR_LIMIT = 1 << 20, WORD_BITS = 64 };

/* Its pages take memory only once they are written to. */
typedef struct DescriptorSet {
    uint64_t words[DESCRIPTOR_LIMIT / WORD_BITS];
} DescriptorSet;

static Kernel *real_kernel;
static DescriptorSet tracepoints;
static _Atomic uint64_t opened_at;

/* The lock guards these three. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static DescriptorSet waiting;
static size_t n_waiting;
static bool has_thread;

static uint64_t bit_of(int fd)
{
    return UINT64_C(1) << fd % WORD_BITS;
}

/* -1 if there is none, after which the thread has to end. */
static int take_waiting(void)
{
    int fd = -1;

    pthread_mutex_lock(&lock);
    for (int word = 0; n_waiting > 0 && fd < 0; word++)
        if (waiting.words[word] != 0)
            fd = word * WORD_BITS + __builtin_ctzll(waiting.words[word]);
    if (fd >= 0) {
        waiting.words[fd / WORD_BITS] &= ~bit_of(fd);
        n_waiting--;
    }
    has_thread = fd >= 0;
    pthread_mutex_unlock(&lock);
    return fd;
}

static void *close_all(void *unused)
{
    for (int fd; (fd = take_waiting()) >= 0;) {
        while (monotonic_now() < opened_at + QUIET_TIME)
            usleep(QUIET_TIME / MICROSECOND);
        real_kernel->close(real_kernel, fd);
    }
    return NULL;
}

/* False if there is no thread to be had. */
static bool close_later(int fd)
{
    pthread_t thread;

    pthread_mutex_lock(&lock);
    if (!has_thread && pthread_create(&thread, NULL, close_all, NULL) == 0) {
        pthread_detach(thread);
        has_thread = true;
    }
    bool is_taken = has_thread;
    if (is_taken) {
        waiting.words[fd / WORD_BITS] |= bit_of(fd);
        n_waiting++;
    }
    pthread_mutex_unlock(&lock);
    return is_taken;
}

static void note_event(Kernel *kernel, int fd, const EventCode *code)
{
    if (code->type == PERF_TYPE_TRACEPOINT && fd >= 0 && fd < DESCRIPTOR_LIMIT)
        tracepoints.words[fd / WORD_BITS] |= bit_of(fd);
}

static int open_event(Kernel *kernel, const EventCode *code, Target target, int leader, bool enabled)
{
    if (code->type != PERF_TYPE_TRACEPOINT)
        return real_kernel->open(real_kernel, code, target, leader, enabled);

    opened_at = monotonic_now();
    int fd = real_kernel->open(real_kernel, code, target, leader, enabled);
    opened_at = monotonic_now();
    note_event(kernel, fd, code);
    return fd;
}

static void close_event(Kernel *kernel, int fd)
{
    bool is_slow = fd < DESCRIPTOR_LIMIT && (tracepoints.words[fd / WORD_BITS] & bit_of(fd));

    if (is_slow)
        tracepoints.words[fd / WORD_BITS] &= ~bit_of(fd);
    if (!is_slow || !close_later(fd))
        real_kernel->close(real_kernel, fd);
}

Kernel *closer_wrap_kernel(Kernel *real)
{
    static Kernel wrapper;

    real_kernel = real;
    wrapper = *real;
    wrapper.open = open_event;
    wrapper.close = close_event;
    wrapper.adopt = note_event;
    return &wrapper;
}
