#include "tests/faults/inject.h"

#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <gnutls/gnutls.h>
#include <regex.h>
#include <stddef.h>
#include <sys/epoll.h>
#include <sys/syscall.h>
#include <time.h>

#include "core/base/duration.h"
#include "core/base/macro.h"

Injector injector;
static long live_blocks;

static void print_stack(void)
{
    void *frames[32];

    injector.armed = false;
    backtrace_symbols_fd(frames, backtrace(frames, ELEMENTS(frames)), STDERR_FILENO);
    injector.armed = true;
}

static bool fails(const char *name, int error)
{
    if (!injector.armed)
        return false;
    injector.calls++;
    if (injector.calls == injector.fail_at) {
        injector.failed = name;
        if (injector.traces)
            print_stack();
    } else if (!injector.failed || !injector.lasting) {
        return false;
    }
    errno = error;
    return true;
}

/* These go by other names in C, so that they need not agree with libc's declarations. */
#define EXPORTED(name) __asm__(#name) __attribute__((visibility("default"), used))
#define OPTIONAL(name) __asm__(#name) __attribute__((weak))

void *libc_malloc(size_t) OPTIONAL(__libc_malloc), *asan_malloc(size_t) OPTIONAL(__interceptor_malloc);
void *libc_calloc(size_t, size_t) OPTIONAL(__libc_calloc);
void *asan_calloc(size_t, size_t) OPTIONAL(__interceptor_calloc);
void *libc_realloc(void *, size_t) OPTIONAL(__libc_realloc);
void *asan_realloc(void *, size_t) OPTIONAL(__interceptor_realloc);
void libc_free(void *) OPTIONAL(__libc_free), asan_free(void *) OPTIONAL(__interceptor_free);
size_t asan_bytes_in_use(void) OPTIONAL(__sanitizer_get_current_allocated_bytes);

void *our_malloc(size_t size) EXPORTED(malloc);
void *our_calloc(size_t count, size_t size) EXPORTED(calloc);
void *our_realloc(void *old, size_t size) EXPORTED(realloc);
void our_free(void *block) EXPORTED(free);

static bool allocation_fails(const char *name)
{
    injector.allocations += injector.armed;
    return fails(name, ENOMEM);
}

static void *counted(void *block)
{
    live_blocks += block != NULL;
    return block;
}

void *our_malloc(size_t size)
{
    return allocation_fails("malloc") ? NULL : counted((asan_malloc ?: libc_malloc)(size));
}

void *our_calloc(size_t count, size_t size)
{
    return allocation_fails("calloc") ? NULL : counted((asan_calloc ?: libc_calloc)(count, size));
}

void *our_realloc(void *old, size_t size)
{
    if (size > 0 && allocation_fails("realloc"))
        return NULL;
    live_blocks -= old != NULL;
    return counted((asan_realloc ?: libc_realloc)(old, size));
}

void our_free(void *block)
{
    live_blocks -= block != NULL;
    (asan_free ?: libc_free)(block);
}

/* ASan's strdup() and its like allocate behind our back. */
long heap_in_use(void)
{
    return asan_bytes_in_use ? (long)asan_bytes_in_use() : live_blocks;
}

/* Every call below takes integers and pointers only, and at most seven. */
#define PARAMETERS long a, long b, long c, long d, long e, long f, long g
typedef long Call(PARAMETERS);

#define NEXT(name)                           \
    ({                                       \
        static Call *next_;                  \
        if (!next_)                          \
            next_ = dlsym(RTLD_NEXT, #name); \
        next_(a, b, c, d, e, f, g);          \
    })

/* What the call does inside is not counted, and does not fail. */
#define SPARED(call)                  \
    ({                                \
        bool armed_ = injector.armed; \
        injector.armed = false;       \
        long result_ = call;          \
        injector.armed = armed_;      \
        result_;                      \
    })

#define INTERPOSE(name, error, failure)                    \
    long our_##name(PARAMETERS) EXPORTED(name);            \
    long our_##name(PARAMETERS)                            \
    {                                                      \
        return fails(#name, error) ? failure : NEXT(name); \
    }

#define AS_A_WHOLE(name, failure)                                   \
    long our_##name(PARAMETERS) EXPORTED(name);                     \
    long our_##name(PARAMETERS)                                     \
    {                                                               \
        return fails(#name, ENOMEM) ? failure : SPARED(NEXT(name)); \
    }

#define NEEDS_DESCRIPTOR(name) INTERPOSE(name, ENFILE, -1)
#define NEEDS_MEMORY(name) AS_A_WHOLE(name, -1)

// clang-format off
NEEDS_DESCRIPTOR(accept4) NEEDS_DESCRIPTOR(epoll_create1) NEEDS_DESCRIPTOR(inotify_init1)
NEEDS_DESCRIPTOR(memfd_create) NEEDS_DESCRIPTOR(mkostemp64) NEEDS_DESCRIPTOR(open) NEEDS_DESCRIPTOR(open64)
NEEDS_DESCRIPTOR(scandir64) NEEDS_DESCRIPTOR(signalfd) NEEDS_DESCRIPTOR(socket) NEEDS_DESCRIPTOR(socketpair)
NEEDS_DESCRIPTOR(timerfd_create) INTERPOSE(opendir, ENFILE, 0)

NEEDS_MEMORY(access) NEEDS_MEMORY(bind) NEEDS_MEMORY(connect) NEEDS_MEMORY(fstat64)
NEEDS_MEMORY(ftruncate64) NEEDS_MEMORY(getsockname) NEEDS_MEMORY(inotify_add_watch) NEEDS_MEMORY(ioctl)
NEEDS_MEMORY(listen) NEEDS_MEMORY(mmap64) NEEDS_MEMORY(poll) NEEDS_MEMORY(pread64) NEEDS_MEMORY(pwrite64)
NEEDS_MEMORY(read) NEEDS_MEMORY(readlink) NEEDS_MEMORY(recv) NEEDS_MEMORY(recvmsg) NEEDS_MEMORY(send)
NEEDS_MEMORY(sendmsg) NEEDS_MEMORY(setsockopt) NEEDS_MEMORY(stat64) NEEDS_MEMORY(write)

long our_syscall(PARAMETERS) EXPORTED(syscall);
long our_epoll_ctl(PARAMETERS) EXPORTED(epoll_ctl);
long our_prctl(PARAMETERS) EXPORTED(prctl);
long our_cap_set_proc(PARAMETERS) EXPORTED(cap_set_proc);
long our_clock_gettime(PARAMETERS) EXPORTED(clock_gettime);
// clang-format on

long our_syscall(PARAMETERS)
{
    const char *name = NULL;

    if (a == SYS_perf_event_open)
        name = "perf_event_open";
    else if (a == SYS_pidfd_open)
        name = "pidfd_open";
    else if (a == SYS_bpf)
        name = "bpf";
    return name && fails(name, ENOMEM) ? -1 : SPARED(NEXT(syscall));
}

/* The rehearsal must leave the driver all its capabilities. */
long our_cap_set_proc(PARAMETERS)
{
    if (injector.rehearsing)
        return 0;
    return fails("cap_set_proc", ENOMEM) ? -1 : SPARED(NEXT(cap_set_proc));
}

/* Changing and removing take no memory, and libmicrohttpd relies on that. */
long our_epoll_ctl(PARAMETERS)
{
    return (int)b == EPOLL_CTL_ADD && fails("epoll_ctl", ENOMEM) ? -1 : NEXT(epoll_ctl);
}

long our_prctl(PARAMETERS)
{
    return injector.rehearsing ? 0 : NEXT(prctl);
}

long our_clock_gettime(PARAMETERS)
{
    struct timespec *time = (struct timespec *)b; // NOLINT(performance-no-int-to-ptr)
    int r = (int)NEXT(clock_gettime);

    if (r == 0 && (clockid_t)a == CLOCK_MONOTONIC)
        time->tv_sec += (time_t)(injector.skipped / SECOND);
    return r;
}

/* libbpf's loader makes thousands of calls, and takes too long to be run for each. */
AS_A_WHOLE(bpf_object__open_mem, 0)
AS_A_WHOLE(bpf_object__load, -ENOMEM)

/* glibc's regular expressions leak when an allocation fails inside them. */
AS_A_WHOLE(regcomp, REG_ESPACE)
AS_A_WHOLE(regexec, REG_NOMATCH)

/* Below GnuTLS, GMP aborts when an allocation fails, and libtasn1 crashes. */
AS_A_WHOLE(gnutls_base64_decode2, GNUTLS_E_MEMORY_ERROR)
AS_A_WHOLE(gnutls_certificate_allocate_credentials, GNUTLS_E_MEMORY_ERROR)
AS_A_WHOLE(gnutls_certificate_set_key, GNUTLS_E_MEMORY_ERROR)
AS_A_WHOLE(gnutls_certificate_set_x509_trust, GNUTLS_E_MEMORY_ERROR)
AS_A_WHOLE(gnutls_credentials_set, GNUTLS_E_MEMORY_ERROR)
AS_A_WHOLE(gnutls_handshake, GNUTLS_E_MEMORY_ERROR)
AS_A_WHOLE(gnutls_hash_fast, GNUTLS_E_MEMORY_ERROR)
AS_A_WHOLE(gnutls_init, GNUTLS_E_MEMORY_ERROR)
AS_A_WHOLE(gnutls_pcert_import_x509_list, GNUTLS_E_MEMORY_ERROR)
AS_A_WHOLE(gnutls_priority_set_direct, GNUTLS_E_MEMORY_ERROR)
AS_A_WHOLE(gnutls_privkey_import_x509_raw, GNUTLS_E_MEMORY_ERROR)
AS_A_WHOLE(gnutls_privkey_init, GNUTLS_E_MEMORY_ERROR)
AS_A_WHOLE(gnutls_record_recv, GNUTLS_E_MEMORY_ERROR)
AS_A_WHOLE(gnutls_record_send, GNUTLS_E_MEMORY_ERROR)
AS_A_WHOLE(gnutls_x509_crt_get_activation_time, -1)
AS_A_WHOLE(gnutls_x509_crt_get_expiration_time, -1)
AS_A_WHOLE(gnutls_x509_crt_get_pk_algorithm, GNUTLS_E_MEMORY_ERROR)
AS_A_WHOLE(gnutls_x509_crt_list_import2, GNUTLS_E_MEMORY_ERROR)
