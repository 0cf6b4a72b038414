/*
 * What goes from one process to the next, and when it is saved.
 *
 * The state has the totals and each open counter's last reading, and systemd keeps those counters open. The
 * next process reads them on from there, so a sample needs no save of its own. Counters that are not in
 * systemd's store are saved every few seconds instead, and sources that count in their own memory after each
 * sample.
 */
#include "daemon/collector/store.h"

#include <systemd/sd-daemon.h>

#include "core/base/duration.h"
#include "core/base/text.h"
#include "daemon/collector/fd_store.h"
#include "daemon/collector/state_files.h"
#include "daemon/common/log.h"

#define COUNTERS_FD_NAME "counters"

#define OVERFLOW_SAVE_PERIOD (4 * SECOND) /* just under the default interval */

struct Store {
    Session *session;
    StateFiles files;
    size_t capacity;         /* of systemd's store */
    bool overflowing;        /* it has no room for the counters, so it has none of them */
    uint64_t stored_changes; /* the session's descriptor_changes when it was last brought up to date */
    uint64_t saved_at;
    Error fault; /* why the last save failed; or empty */
    uint64_t n_failures;
};

DEFINE_CLEANUP(Store *, store_free)

void store_free(Store *store)
{
    if (store)
        state_files_done(&store->files);
    free(store);
}

/* Returns how many of the counters go on. */
static int restore_session(Store *store, int *counters, size_t n)
{
    Error error = { "" };

    if (store->files.sequence == 0) {
        if (store->files.n_inherited > 0)
            log_event(LOG_WARNING, "state", "no saved state is usable, so totals start from zero");
        return 0;
    }

    int r = session_restore(store->session, &store->files.state, &error);
    if (is_shortage(r))
        return r;
    if (r < 0)
        log_event(LOG_WARNING, "state", "%s", error.message);

    r = session_claim_counters(store->session, counters, n);
    if (r >= 0)
        log_event(LOG_INFO, "state", "going on from the saved totals, with %d counters that were kept open",
                  r);
    return r;
}

/* Those that nobody has claimed would go on counting for as long as systemd holds them. */
static void stop_unclaimed_counters(Store *store, int *counters, size_t n)
{
    for (size_t i = 0; i < n; i++) {
        if (counters[i] < 0)
            continue;
        linux_kernel.set_enabled(&linux_kernel, counters[i], false);
        closep(&counters[i]);
        store->stored_changes = UINT64_MAX; /* so that the next sync removes it from systemd's store */
    }
}

/* Sorts what systemd has passed into state files, counters and listening sockets. */
static int inherit(Store *store, Web *web)
{
    CLEANUP(freep) char **names = NULL;
    size_t n_counters = 0;

    int n = sd_listen_fds_with_names(true, &names);
    if (is_shortage(n))
        return n;
    n = MAX(n, 0);
    CLEANUP(freep) int *counters = calloc((size_t)n + 1, sizeof(*counters));
    int r = counters ? 0 : -ENOMEM;

    for (int i = 0; i < n; i++) {
        CLEANUP(freep) char *name = names[i];
        int fd = SD_LISTEN_FDS_START + i;

        if (r == 0 && text_equal(name, STATE_FD_NAME))
            r = state_files_inherit(&store->files, fd);
        else if (r == 0 && text_equal(name, COUNTERS_FD_NAME))
            counters[n_counters++] = fd;
        else if (r == 0 && sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, true) > 0)
            r = web_adopt(web, fd);
        else
            close(fd);
    }
    if (r == 0 && store->files.sequence == 0)
        r = state_files_read_rescue(&store->files);
    if (r < 0)
        return r;

    r = restore_session(store, counters, n_counters);
    if (r < 0)
        return r;
    stop_unclaimed_counters(store, counters, n_counters);
    return 0;
}

int store_new(Store **out, Session *session, Web *web)
{
    CLEANUP(store_freep) Store *store = calloc(1, sizeof(*store));
    if (!store)
        return -ENOMEM;

    store->session = session;
    int r = state_files_open(&store->files);
    if (r < 0)
        return r;

    /* Counters cannot be handed over through a folder, so it is as if the store were too small for them. */
    if (store->files.keeper == KEPT_IN_FOLDER)
        store->overflowing = true;
    else
        store->capacity = fd_store_capacity();

    r = inherit(store, web);
    if (r < 0)
        return r;
    *out = STEAL(store);
    return 0;
}

void store_leave_behind(const Store *store)
{
    if (store)
        state_files_write_rescue(&store->files);
}

static void note_failure(Store *store, const char *why)
{
    Error before = store->fault;

    store->n_failures++;
    error_format(&store->fault, "totals are withheld, because they cannot be saved: %s", why);
    if (!text_equal(before.message, store->fault.message))
        log_event(LOG_WARNING, "state", "%s", store->fault.message);
}

int store_save(Store *store)
{
    StateFiles *files = &store->files;
    Error why = { "" };

    if (!store_is_active(store))
        return 0;

    int r = state_files_prepare(files, &why);
    if (r == 0)
        r = session_save(store->session, files->sequence + 1, &files->state);
    if (r == 0)
        r = state_files_write(files, &why);
    if (r < 0) {
        note_failure(store, error_message(&why, r));
        return r;
    }

    if (*store->fault.message)
        log_event(LOG_INFO, "state", "totals are saved and served again");
    store->fault.message[0] = '\0';
    store->saved_at = monotonic_now();
    return 0;
}

void store_save_after_sample(Store *store)
{
    bool is_overdue = store->overflowing && monotonic_now() - store->saved_at >= OVERFLOW_SAVE_PERIOD;

    if (is_overdue || session_is_volatile(store->session) || *store->fault.message)
        store_save(store);
}

/* systemd gets all of the counters or none. */
static void check_capacity(Store *store, size_t n_counters)
{
    bool overflowing = n_counters + N_STATE_FILES > store->capacity;

    if (overflowing && !store->overflowing)
        log_event(LOG_INFO, "state",
                  "%zu counters are too many for systemd's store of %zu; a restart will keep the totals and "
                  "reopen them",
                  n_counters, store->capacity);
    store->overflowing = overflowing;
    session_set_hands_over(store->session, !overflowing);
}

void store_sync(Store *store)
{
    CLEANUP(buffer_done) Buffer fds = { 0 };
    uint64_t changes = session_statistics(store->session)->descriptor_changes;
    int r = -ENOMEM;

    if (!store_is_active(store) || changes == store->stored_changes)
        return;
    session_list_counters(store->session, &fds);
    size_t n = fds.length / sizeof(int);
    if (!fds.failed)
        check_capacity(store, n);

    /* The state goes first: it has the last counts of the counters that systemd is about to close. */
    store_save(store);
    if (!fds.failed)
        r = fd_store_replace(COUNTERS_FD_NAME, (const int *)(void *)fds.data, store->overflowing ? 0 : n);
    if (r < 0)
        log_event(LOG_WARNING, "state", "cannot give systemd the counters: %s", strerror(-r));
    if (!is_shortage(r))
        store->stored_changes = changes;
}

bool store_is_active(const Store *store)
{
    return store->files.keeper != KEPT_BY_NOBODY;
}

const char *store_fault(const Store *store)
{
    return store->fault.message;
}

uint64_t store_count_failures(const Store *store)
{
    return store->n_failures;
}
