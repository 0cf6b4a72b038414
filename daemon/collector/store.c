/*
 * The state lives in two memory files that are written in turn, so that a crash in the middle of one write
 * leaves the one before. Nothing that a half-written state has was ever served. systemd keeps them for us.
 * Without it, as in a container, they are ordinary files in $RUNTIME_DIRECTORY.
 */
#include "daemon/collector/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "core/base/duration.h"
#include "core/base/text.h"
#include "core/meter/state.h"
#include "daemon/common/log.h"
#include "daemon/common/runtime.h"

/* The default is the unit's FileDescriptorStoreMax=. A message can carry 253 descriptors. */
enum { N_FILES = 2, DEFAULT_CAPACITY = 2048, MOST_IN_MESSAGE = 250, STATE_LIMIT = 1 << 30 };

/* Their names reach the next process in one variable, which the kernel limits to 128 KiB. */
enum { MOST_STORED = 14000 };

#define OVERFLOW_SAVE_PERIOD (4 * SECOND) /* just under the default interval */

struct Store {
    Sources *sources;
    Engine *engine;
    bool active;
    size_t capacity;
    int files[N_FILES];
    uint64_t sequence; /* of the latest state, which is in files[sequence % N_FILES] */
    uint64_t stored_changes, saved_at;
    char left_behind[PATH_MAX]; /* the file's path; empty without a runtime directory */
    Buffer state;
    bool files_are_stored, overflowing, may_have_file;
};

DEFINE_CLEANUP(Store *, store_free)

void store_free(Store *store)
{
    if (!store)
        return;
    for (size_t i = 0; i < N_FILES; i++)
        closep(&store->files[i]);
    buffer_done(&store->state);
    free(store);
}

static int read_state(int fd, Buffer *state, uint64_t *sequence, Error *error)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return negative_errno();
    if (status.st_size > STATE_LIMIT)
        return error_set(error, -EBADMSG, "it is not a file of a likely size");
    if (status.st_size == 0)
        return -ENODATA;
    if (!buffer_reserve(state, (size_t)status.st_size))
        return -ENOMEM;

    ssize_t size = pread(fd, state->data, (size_t)status.st_size, 0);
    if (size < 0)
        return negative_errno();
    state->length = (size_t)size;
    return state_open(state, sequence, error);
}

/* Takes the descriptor. The latest state that can be read ends up in store->state. */
static int take_state_file(Store *store, int fd, size_t index)
{
    CLEANUP(buffer_done) Buffer state = { 0 };
    Error error = { "" };
    uint64_t sequence = 0;

    int r = read_state(fd, &state, &sequence, &error);
    if (is_shortage(r)) {
        close(fd);
        return r;
    }
    if (r < 0 && r != -ENODATA)
        log_event(LOG_WARNING, "state", "discarding a saved state that cannot be used: %s",
                  error_message(&error, r));
    if (r == 0 && sequence > store->sequence) {
        SWAP(store->state, state);
        store->sequence = sequence;
    }

    /* The file of the latest state must not be the next one to be written. */
    if (index >= N_FILES || (r < 0 && ftruncate(fd, 0) < 0)) {
        close(fd);
        return 0;
    }
    size_t position = store->files[0] < 0 ? 0 : 1;
    if (r == 0)
        position = sequence % N_FILES;
    if (store->files[position] >= 0)
        store->files[1 - position] = store->files[position];
    store->files[position] = fd;
    return 0;
}

/* Returns how many of the counters go on. */
static int restore_sources(Store *store, int *counters, size_t n)
{
    Error error = { "" };

    int r = sources_restore(store->sources, &store->state, &error);
    if (is_shortage(r))
        return r;
    if (r < 0)
        log_event(LOG_WARNING, "state", "%s", error.message);

    r = engine_claim_descriptors(store->engine, counters, n);
    if (r >= 0)
        log_event(LOG_INFO, "state", "going on from the saved totals, with %d counters that were kept open",
                  r);
    return r;
}

static int restore(Store *store, int *counters, size_t n)
{
    int r = store->sequence > 0 ? restore_sources(store, counters, n) : 0;
    if (r < 0)
        return r;

    /* Whatever is left over would go on taking counters for as long as systemd holds it. */
    if ((size_t)r < n)
        store->stored_changes = UINT64_MAX;
    for (size_t i = 0; i < n; i++) {
        if (counters[i] >= 0)
            linux_kernel.set_enabled(&linux_kernel, counters[i], false);
        closep(&counters[i]);
    }
    return 0;
}

static int take_what_was_left_behind(Store *store)
{
    int fd = store->left_behind[0] ? open(store->left_behind, O_RDONLY | O_CLOEXEC) : -1;

    if (fd < 0)
        return store->left_behind[0] && is_shortage(-errno) ? negative_errno() : 0;
    return take_state_file(store, fd, N_FILES);
}

void store_leave_behind(const Store *store)
{
    if (!store || !store->left_behind[0] || store->sequence == 0 || store->state.failed)
        return;

    CLEANUP(closep) int fd = open(store->left_behind, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || write(fd, store->state.data, store->state.length) != (ssize_t)store->state.length)
        log_event(LOG_WARNING, "state", "cannot keep the totals in %s: %m", store->left_behind);
}

/* A state that we lack the memory to read is still good, so the start fails and leaves it to the next one. */
static int inherit(Store *store, Web *web)
{
    CLEANUP(freep) char **names = NULL;
    size_t n_counters = 0, n_files = 0;

    int n = sd_listen_fds_with_names(true, &names);
    if (is_shortage(n))
        return n;
    n = MAX(n, 0);
    CLEANUP(freep) int *counters = calloc((size_t)n + 1, sizeof(*counters));
    int r = counters ? 0 : -ENOMEM;

    for (int i = 0, fd = SD_LISTEN_FDS_START; i < n; free(names[i++]), fd++)
        if (r == 0 && text_equal(names[i], "state"))
            r = take_state_file(store, fd, n_files++);
        else if (r == 0 && text_equal(names[i], "counters"))
            counters[n_counters++] = fd;
        else if (r == 0 && sd_is_socket(fd, AF_UNSPEC, SOCK_STREAM, true) > 0)
            r = web_adopt(web, fd);
        else
            close(fd);
    if (r == 0 && store->sequence == 0)
        r = take_what_was_left_behind(store);
    if (r == 0 && n_files > 0 && store->sequence == 0)
        log_event(LOG_WARNING, "state", "no saved state is usable, so totals start from zero");
    return r < 0 ? r : restore(store, counters, n_counters);
}

static int hand_over(const char *name, const int *fds, size_t n)
{
    Error message;
    int r = 0;

    /* A counter is always "hung up" to poll(), which would make systemd drop it at once. */
    error_format(&message, "FDSTORE=1\nFDNAME=%s\nFDPOLL=0", name);
    for (size_t i = 0; r >= 0 && i < n; i += MOST_IN_MESSAGE)
        r = sd_pid_notify_with_fds(0, false, message.message, fds + i, (unsigned)MIN(n - i, MOST_IN_MESSAGE));
    return MIN(r, 0);
}

static int withdraw(const char *name)
{
    Error message;

    error_format(&message, "FDSTOREREMOVE=1\nFDNAME=%s", name);
    return MIN(sd_notify(false, message.message), 0);
}

static int make_files(Store *store)
{
    if (store->files_are_stored)
        return 0;
    for (size_t i = 0; i < N_FILES; i++)
        if (store->files[i] < 0 && (store->files[i] = memfd_create("perfstatd-state", MFD_CLOEXEC)) < 0)
            return negative_errno();

    int r = withdraw("state") ?: hand_over("state", store->files, N_FILES);
    store->files_are_stored = r == 0;
    return r;
}

/* Counters cannot be handed over this way, so it is as if the store were too small for them. */
static int use_runtime_directory(Store *store)
{
    static const char *const names[N_FILES] = { "state.0", "state.1" };
    char path[PATH_MAX];
    int r = 0;

    for (size_t i = 0; r == 0 && i < N_FILES && runtime_path(path, sizeof(path), NULL, names[i]); i++) {
        CLEANUP(closep) int fd = open(path, O_RDWR | O_CREAT | O_CLOEXEC | O_NOFOLLOW, 0600);

        r = fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0 ? negative_errno()
                                                       : take_state_file(store, steal_fd(&fd), i);
    }
    if (r < 0 && !is_shortage(r))
        log_event(LOG_WARNING, "state", "totals will not survive a restart: %s: %s", path,
                  r == -EWOULDBLOCK ? "another daemon has it" : strerror(-r));
    store->active = store->files_are_stored = store->overflowing =
        store->files[0] >= 0 && store->files[1] >= 0;
    store->capacity = 0;
    return is_shortage(r) ? r : 0;
}

int store_new(Store **out, Sources *sources, Engine *engine, Web *web)
{
    CLEANUP(store_freep) Store *store = calloc(1, sizeof(*store));
    uint64_t capacity = DEFAULT_CAPACITY;

    if (!store)
        return -ENOMEM;
    text_to_u64(getenv("FDSTORE") ?: "", &capacity);
    *store = (Store){ .sources = sources,
                      .engine = engine,
                      .capacity = (size_t)MIN(capacity, MOST_STORED),
                      .files = { -1, -1 } };

    store->may_have_file = getenv("NOTIFY_SOCKET") &&
                           runtime_path(store->left_behind, sizeof(store->left_behind), NULL, "state");

    int r = getenv("NOTIFY_SOCKET") ? 0 : use_runtime_directory(store);
    if (r == 0)
        r = inherit(store, web);
    if (r < 0)
        return r;
    if (getenv("NOTIFY_SOCKET") && capacity >= N_FILES) {
        store->files_are_stored = store->files[0] >= 0 && store->files[1] >= 0;
        r = make_files(store);
        store->active = r == 0 || is_shortage(r);
        if (!store->active)
            log_event(LOG_WARNING, "state", "totals will not survive a restart: %s", strerror(-r));
    }
    *out = STEAL(store);
    return 0;
}

static int note_result(int result)
{
    if (result < 0)
        log_event(LOG_WARNING, "state", "cannot keep the state: %s", strerror(-result));
    return result;
}

static int write_state(const Store *store)
{
    ssize_t n =
        pwrite(store->files[(store->sequence + 1) % N_FILES], store->state.data, store->state.length, 0);

    if (n < 0)
        return negative_errno();
    return (size_t)n < store->state.length ? -ENOSPC : 0;
}

int store_save(Store *store)
{
    if (!store->active)
        return 0;

    int r = make_files(store);
    if (r == 0)
        r = sources_save(store->sources, store->sequence + 1, &store->state);
    if (r == 0)
        r = write_state(store);
    if (r < 0)
        return note_result(r);

    store->sequence++;
    store->saved_at = monotonic_now();
    if (store->may_have_file && (unlink(store->left_behind) == 0 || errno == ENOENT))
        store->may_have_file = false;
    return 0;
}

void store_save_after_sample(Store *store)
{
    bool is_due = store->overflowing && monotonic_now() - store->saved_at >= OVERFLOW_SAVE_PERIOD;

    for (size_t i = 0; i < store->sources->n; i++)
        is_due |= store->sources->items[i]->is_volatile;
    if (is_due)
        store_save(store);
}

/* Returns whether the store has room for so many counters. */
static bool note_room(Store *store, size_t n)
{
    bool overflowing = n + N_FILES > store->capacity;

    if (overflowing && !store->overflowing)
        log_event(LOG_INFO, "state",
                  "%zu counters are too many for systemd's store of %zu; a restart will keep the totals and "
                  "reopen them",
                  n, store->capacity);
    store->overflowing = overflowing;
    engine_set_hands_over(store->engine, !overflowing);
    return !overflowing;
}

void store_sync(Store *store)
{
    CLEANUP(buffer_done) Buffer fds = { 0 };
    uint64_t changes = engine_statistics(store->engine)->descriptor_changes;

    if (!store->active || changes == store->stored_changes)
        return;
    engine_list_descriptors(store->engine, &fds);
    size_t n = fds.length / sizeof(int);
    bool has_room = !fds.failed && note_room(store, n);

    int saved = store_save(store);
    int r = fds.failed ? -ENOMEM : withdraw("counters");
    if (r == 0 && has_room)
        r = hand_over("counters", (const int *)(void *)fds.data, n);
    if (!is_shortage(note_result(r)) && !is_shortage(saved))
        store->stored_changes = changes;
}

bool store_is_active(const Store *store)
{
    return store->active;
}
