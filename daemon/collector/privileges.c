#include "daemon/collector/privileges.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/capability.h>
#include <sys/prctl.h>
#include <sys/stat.h>

#include "core/event/tracepoints.h"
#include "daemon/collector/secrets.h"
#include "daemon/common/log.h"
#include "daemon/common/machine.h"

#define CAPABILITY(number) (UINT64_C(1) << (number))

/* For the web process to leave root with, each time that it starts, and for us to end it. */
#define FOR_WEB_PROCESS (CAPABILITY(CAP_SETUID) | CAPABILITY(CAP_SETGID) | CAPABILITY(CAP_KILL))

enum { N_CAPABILITIES = 64 };

DEFINE_CLEANUP(cap_t, cap_free)

static int get_permitted(uint64_t *permitted)
{
    CLEANUP(cap_freep) cap_t state = cap_get_proc();
    if (!state)
        return negative_errno();

    *permitted = 0;
    for (cap_value_t number = 0; number < N_CAPABILITIES; number++) {
        cap_flag_value_t value;

        if (cap_get_flag(state, number, CAP_PERMITTED, &value) == 0 && value == CAP_SET)
            *permitted |= CAPABILITY(number);
    }
    return 0;
}

/* Emptying the inheritable set empties the ambient one too. */
static int set_capabilities(uint64_t permitted, uint64_t effective)
{
    CLEANUP(cap_freep) cap_t state = cap_init();
    if (!state)
        return -ENOMEM;

    for (cap_value_t number = 0; number < N_CAPABILITIES; number++) {
        if (permitted & CAPABILITY(number))
            cap_set_flag(state, CAP_PERMITTED, 1, &number, CAP_SET);
        if (effective & CAPABILITY(number))
            cap_set_flag(state, CAP_EFFECTIVE, 1, &number, CAP_SET);
    }
    return cap_set_proc(state) < 0 ? negative_errno() : 0;
}

/* 1 if it may, 0 if not, or a negative errno where a shortage leaves that open. */
static int may_count(int cpu)
{
    int r = kernel_try_target(ON_CPU(cpu), 0);

    if (is_shortage(r))
        return r;
    return r == 0 || reason_of_refusal(r) != REASON_PERMISSION;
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
    CLEANUP(secrets_done) Secrets secrets = NO_SECRETS;

    /* That file names others. */
    if (access->web_config_file)
        all &= secrets_read(&secrets, access, &(Error){ "" }) == 0;

    FOR_EACH(path, settings->files)
        all &= may_read(*path);
    return all;
}

/*
 * What counting takes depends on a sysctl and on the distribution's patches, so it is tried out. Watching
 * another user's process takes CAP_PERFMON even where counting does not.
 */
static int choose_for_counting(uint64_t held, int cpu, uint64_t *kept)
{
    static const uint64_t choices[] = { CAPABILITY(CAP_PERFMON), 0, CAPABILITY(CAP_SYS_ADMIN) };

    *kept = held & CAPABILITY(CAP_PERFMON);
    for (size_t i = 0; i < ELEMENTS(choices); i++) {
        if ((held & choices[i]) != choices[i])
            continue;

        int r = set_capabilities(held, choices[i]);
        if (r == 0)
            r = may_count(cpu);
        if (is_shortage(r))
            return r;
        if (r > 0) {
            *kept = choices[i];
            break;
        }
    }
    return 0;
}

int privileges_drop(const Settings *settings, const Plan *plan)
{
    uint64_t held = 0, kept;

    int r = get_permitted(&held);
    if (r < 0 || held == 0)
        return r;
    tracepoints_keep_access();
    r = choose_for_counting(held, MAX(cpu_set_next(&plan->layout.selected, 0), 0), &kept);
    if (r < 0)
        return r;

    /* A reload or a new CPU may call for another program. To BPF, CAP_SYS_ADMIN stands for both. */
    if (plan->reader.may_use_bpf && !(kept & CAPABILITY(CAP_SYS_ADMIN)) && (held & CAPABILITY(CAP_BPF)))
        kept |= held & (CAPABILITY(CAP_BPF) | CAPABILITY(CAP_PERFMON));
    if (geteuid() == 0 && (held & FOR_WEB_PROCESS) == FOR_WEB_PROCESS)
        kept |= FOR_WEB_PROCESS;
    r = set_capabilities(held, kept);
    if (r < 0)
        return r;
    if (!may_read_settings(settings))
        kept |= held & CAPABILITY(CAP_DAC_READ_SEARCH);
    if (kept & CAPABILITY(CAP_SYS_ADMIN))
        log_event(LOG_INFO, "privileges",
                  "keeping CAP_SYS_ADMIN, without which this kernel does not let us count");

    /* Narrowing the bounding set takes CAP_SETPCAP. Without that, no_new_privs has the same effect. */
    r = set_capabilities(held, held);
    if (r < 0)
        return r;
    for (cap_value_t number = 0; number < N_CAPABILITIES && (held & CAPABILITY(CAP_SETPCAP)); number++)
        if (!(kept & CAPABILITY(number)))
            cap_drop_bound(number);
    prctl(PR_SET_NO_NEW_PRIVS, 1UL, 0UL, 0UL, 0UL);
    return set_capabilities(kept, kept);
}

int privileges_save_tracepoints(Error *error)
{
    CLEANUP(tracepoints_done) Tracepoints tracepoints = tracepoints_make(&(Sysfs){ .root = "" }, NULL);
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
