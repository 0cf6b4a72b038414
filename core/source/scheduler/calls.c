#include "core/source/scheduler/calls.h"

#include <sys/syscall.h>

/* The program reads the registers of only these two. */
#if defined(__x86_64__) || defined(__aarch64__)

static const uint8_t calls[WAIT_CALL_NUMBERS] = {
    [SYS_read] = CALL_READ,
    [SYS_readv] = CALL_READ,
    [SYS_pread64] = CALL_READ,
    [SYS_preadv] = CALL_READ,
    [SYS_preadv2] = CALL_READ,
    [SYS_recvfrom] = CALL_READ,
    [SYS_recvmsg] = CALL_READ,
    [SYS_recvmmsg] = CALL_READ,
    [SYS_copy_file_range] = CALL_READ,

    [SYS_write] = CALL_WRITE,
    [SYS_writev] = CALL_WRITE,
    [SYS_pwrite64] = CALL_WRITE,
    [SYS_pwritev] = CALL_WRITE,
    [SYS_pwritev2] = CALL_WRITE,
    [SYS_sendto] = CALL_WRITE,
    [SYS_sendmsg] = CALL_WRITE,
    [SYS_sendmmsg] = CALL_WRITE,
    [SYS_sendfile] = CALL_WRITE,

    [SYS_fsync] = CALL_FILE,
    [SYS_fdatasync] = CALL_FILE,
    [SYS_sync_file_range] = CALL_FILE,
    [SYS_syncfs] = CALL_FILE,
    [SYS_fallocate] = CALL_FILE,
    [SYS_ftruncate] = CALL_FILE,
    [SYS_getdents64] = CALL_FILE,
    [SYS_fstat] = CALL_FILE,

    [SYS_openat] = CALL_PATH,
    [SYS_openat2] = CALL_PATH,
    [SYS_newfstatat] = CALL_PATH,
    [SYS_statx] = CALL_PATH,
    [SYS_faccessat] = CALL_PATH,
    [SYS_unlinkat] = CALL_PATH,
    [SYS_renameat] = CALL_PATH,
    [SYS_renameat2] = CALL_PATH,
    [SYS_mkdirat] = CALL_PATH,
    [SYS_linkat] = CALL_PATH,
    [SYS_truncate] = CALL_PATH,
    [SYS_sync] = CALL_PATH,
    [SYS_msync] = CALL_PATH,

    [SYS_io_getevents] = CALL_ASYNC_IO,
    [SYS_io_pgetevents] = CALL_ASYNC_IO,
    [SYS_io_uring_enter] = CALL_IO_URING,

    [SYS_futex] = CALL_FUTEX,
    [SYS_semop] = CALL_SEMAPHORE,
    [SYS_semtimedop] = CALL_SEMAPHORE,
    [SYS_flock] = CALL_FLOCK,
    [SYS_fcntl] = CALL_FCNTL,
    [SYS_close] = CALL_CLOSE,
    [SYS_exit] = CALL_CLOSE,
    [SYS_exit_group] = CALL_CLOSE,

    [SYS_epoll_pwait] = CALL_EPOLL,
    [SYS_epoll_pwait2] = CALL_EPOLL,
    [SYS_ppoll] = CALL_POLL,
    [SYS_pselect6] = CALL_SELECT,
    [SYS_connect] = CALL_CONNECT,
    [SYS_accept] = CALL_ACCEPT,
    [SYS_accept4] = CALL_ACCEPT,

    [SYS_nanosleep] = CALL_TIMER,
    [SYS_clock_nanosleep] = CALL_TIMER,
    [SYS_wait4] = CALL_CHILD,
    [SYS_waitid] = CALL_CHILD,
    [SYS_clone] = CALL_CHILD,
    [SYS_clone3] = CALL_CHILD,
    [SYS_rt_sigsuspend] = CALL_PAUSE,
    [SYS_rt_sigtimedwait] = CALL_PAUSE,
    [SYS_kill] = CALL_KILL,
    [SYS_tgkill] = CALL_KILL,
    [SYS_tkill] = CALL_KILL,

#ifdef __x86_64__
    [SYS_open] = CALL_PATH,
    [SYS_creat] = CALL_PATH,
    [SYS_stat] = CALL_PATH,
    [SYS_lstat] = CALL_PATH,
    [SYS_access] = CALL_PATH,
    [SYS_unlink] = CALL_PATH,
    [SYS_rename] = CALL_PATH,
    [SYS_mkdir] = CALL_PATH,
    [SYS_rmdir] = CALL_PATH,
    [SYS_link] = CALL_PATH,
    [SYS_epoll_wait] = CALL_EPOLL,
    [SYS_poll] = CALL_POLL,
    [SYS_select] = CALL_SELECT,
    [SYS_vfork] = CALL_CHILD,
    [SYS_pause] = CALL_PAUSE,
#endif
};

#else
static const uint8_t calls[WAIT_CALL_NUMBERS];
#endif

void calls_fill_table(uint8_t table[WAIT_CALL_NUMBERS])
{
    memcpy(table, calls, sizeof(calls));
}

const char *call_words(WaitCall call)
{
    switch (call) {
    case CALL_KERNEL:
        return "a kernel thread's loop";
    case CALL_READ:
        return "a read";
    case CALL_ASYNC_IO:
        return "a wait for asynchronous I/O";
    case CALL_IO_URING:
        return "io_uring";
    case CALL_FUTEX:
        return "a futex";
    case CALL_SEMAPHORE:
        return "a semaphore";
    case CALL_EPOLL:
        return "epoll";
    case CALL_POLL:
        return "poll";
    case CALL_SELECT:
        return "select";
    case CALL_ACCEPT:
        return "accept";
    case CALL_TIMER:
        return "a timer";
    case CALL_CHILD:
        return "a wait for a child";
    case CALL_PAUSE:
        return "a wait for a signal";
    default:
        return "another call";
    }
}
