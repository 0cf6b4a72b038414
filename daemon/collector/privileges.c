#include "daemon/collector/privileges.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "core/base/shortage.h"
#include "core/event/tracepoints.h"
#include "daemon/common/log.h"
#include "daemon/common/setup.h"

#define CAPABILITY(number) (UINT64_C(1) << (number))

static uint64_t get_permitted(void)
{
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
    struct __user_cap_data_struct data[2] = { { 0 } };

    syscall(SYS_capget, &header, data);
    return data[0].permitted | (uint64_t)data[1].permitted << 32;
}

/* Emptying the inheritable set empties the ambient one too. */
static int set_capabilities(uint64_t permitted, uint64_t effective)
{
    struct __user_cap_header_struct header = { _LINUX_CAPABILITY_VERSION_3, 0 };
    struct __user_cap_data_struct data[2] = {
        { .effective = (uint32_t)effective, .permitted = (uint32_t)permitted },
        { .effective = (uint32_t)(effective >> 32), .permitted = (uint32_t)(permitted >> 32) },
    };

    return syscall(SYS_capset, &header, data) < 0 ? negative_errno() : 0;
}

/* 1 if it may, 0 if not, or a negative errno where a shortage leaves that open. */
static int may_count(int cpu)
{
    int r = kernel_try_target(ON_CPU(cpu), 0);

    return is_shortage(r) ? r : r == 0 || reason_of_refusal(r) != REASON_PERMISSION;
}

static bool may_read(const char *path)
{
    CLEANUP(closep) int fd = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    return !path || fd >= 0 || errno != EACCES;
}

/* Root may have been given files in someone's home, which a reload has to read again. */
static bool may_read_settings(const Settings *settings)
{
    const AccessSettings *access = &settings->access;
    bool all = may_read(settings->catalog) && may_read(access->certificate) && may_read(access->key) &&
               may_read(access->client_ca) && may_read(access->token_file) && may_read(access->password_file);

    FOR_EACH(path, settings->files)
        all &= may_read(*path);
    return all;
}

int privileges_drop(const Settings *settings, int cpu)
{
    /* What counting takes depends on a sysctl and on the distribution's patches, so it is tried out.
     * Watching another user's process takes CAP_PERFMON even where counting does not. */
    static const uint64_t choices[] = { CAPABILITY(CAP_PERFMON), 0, CAPABILITY(CAP_SYS_ADMIN) };
    uint64_t held = get_permitted(), kept = held & CAPABILITY(CAP_PERFMON);

    if (held == 0)
        return 0;
    tracepoints_keep_access();
    for (size_t i = 0; i < ELEMENTS(choices); i++) {
        int r = (held & choices[i]) == choices[i] ? set_capabilities(held, choices[i]) ?: may_count(cpu) : 0;
        if (is_shortage(r))
            return r;
        if (r > 0) {
            kept = choices[i];
            break;
        }
    }
    /* A reload or a new CPU may call for another program. To BPF, CAP_SYS_ADMIN stands for both. */
    if (settings->reader != READER_SYSCALL && !(kept & CAPABILITY(CAP_SYS_ADMIN)) &&
        (held & CAPABILITY(CAP_BPF)))
        kept |= held & (CAPABILITY(CAP_BPF) | CAPABILITY(CAP_PERFMON));
    if (set_capabilities(held, kept) == 0 && !may_read_settings(settings))
        kept |= held & CAPABILITY(CAP_DAC_READ_SEARCH);
    if (kept & CAPABILITY(CAP_SYS_ADMIN))
        log_event(LOG_INFO, "privileges",
                  "keeping CAP_SYS_ADMIN, without which this kernel does not let us count");

    /* Narrowing the bounding set takes CAP_SETPCAP. Without that, no_new_privs has the same effect. */
    set_capabilities(held, held);
    for (unsigned long number = 0; number < 64 && (held & CAPABILITY(CAP_SETPCAP)); number++)
        if (!(kept & CAPABILITY(number)))
            prctl(PR_CAPBSET_DROP, number, 0UL, 0UL, 0UL);
    prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL);
    return set_capabilities(kept, kept);
}

int privileges_save_tracepoints(Error *error)
{
    CLEANUP(tracepoints_done) Tracepoints tracepoints = tracepoints_make("", NULL);
    CLEANUP(buffer_done) Buffer table = { 0 };
    char temporary[] = TRACEPOINT_TABLE ".XXXXXX";

    int r = tracepoints_print_table(&tracepoints, &table, error);
    if (r < 0)
        return r;

    /* The directory is the daemon's, so no name in it is trusted: the file is new, and is renamed into place.
     */
    CLEANUP(closep) int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd >= 0 && write(fd, table.data, table.length) == (ssize_t)table.length && fchmod(fd, 0644) == 0 &&
        rename(temporary, TRACEPOINT_TABLE) == 0)
        return 0;
    error_format(error, "cannot write " TRACEPOINT_TABLE ": %m");
    if (fd >= 0)
        unlink(temporary);
    return -EIO;
}
