/*
 * The state lives in two files. A save never writes to the one that has the latest state, so neither a crash
 * nor a full disk in the middle of it costs that state. Nothing that a half-written one has was ever served.
 *
 * They are memory files that systemd keeps for us. Without it, as in a container, they are ordinary files in
 * $RUNTIME_DIRECTORY.
 */
#include "daemon/collector/store.h"

#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <systemd/sd-daemon.h>

#include "core/base/duration.h"
#include "core/base/file.h"
#include "core/base/text.h"
#include "core/meter/state.h"
#include "daemon/common/log.h"
#include "daemon/common/runtime.h"

/* The default is the unit's FileDescriptorStoreMax=. A message can carry 253 descriptors. */
enum { N_FILES = 2, DEFAULT_CAPACITY = 2048, MOST_IN_MESSAGE = 250, STATE_LIMIT = 1 << 30 };

/* Their names reach the next process in one variable, which the kernel limits to 128 KiB. */
enum { MOST_STORED = 14000 };

#define OVERFLOW_SAVE_PERIOD (4 * SECOND) /* just under the default interval */

typedef enum Keeper { KEPT_BY_NOBODY, KEPT_BY_SYSTEMD, KEPT_IN_FOLDER } Keeper;

typedef struct StateFile {
    int fd;
    bool is_handed_over; /* systemd has it too */
    char path[PATH_MAX]; /* in the folder */
} StateFile;

struct Store {
    Sources *sources;
    Engine *engine;
    Keeper keeper;
    size_t capacity; /* of systemd's store */
    StateFile files[N_FILES];
    size_t next_file;  /* the other one has the latest state */
    uint64_t sequence; /* of the latest state */
    uint64_t stored_changes, saved_at;
    char left_behind[PATH_MAX]; /* the file's path; empty without a runtime directory */
    Buffer state;
    bool overflowing, may_have_file;
    Error fault; /* why the last save failed; or empty */
    uint64_t n_failures;
};

DEFINE_CLEANUP(Store *, store_free)

void store_free(Store *store)
{
    if (!store)
        return;
    for (size_t i = 0; i < N_FILES; i++)
        closep(&store->files[i].fd);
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

/* The latest state that can be read ends up in store->state. `index` is that of its file, if it is ours. */
static int consider_state(Store *store, int fd, size_t index)
{
    CLEANUP(buffer_done) Buffer state = { 0 };
    Error error = { "" };
    uint64_t sequence = 0;

    int r = read_state(fd, &state, &sequence, &error);
    if (is_shortage(r))
        return r;
    if (r < 0 && r != -ENODATA)
        log_event(LOG_WARNING, "state", "discarding a saved state that cannot be used: %s",
                  error_message(&error, r));
    if (r == 0 && sequence > store->sequence) {
        SWAP(store->state, state);
        store->sequence = sequence;
        store->next_file = (index + 1) % N_FILES;
    }
    return 0;
}

/* Takes the descriptor. */
static int inherit_state_file(Store *store, int fd, size_t index)
{
    int r = consider_state(store, fd, index);

    if (index < N_FILES && store->keeper == KEPT_BY_SYSTEMD)
        store->files[index] = (StateFile){ .fd = fd, .is_handed_over = true };
    else
        close(fd);
    return r;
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
    CLEANUP(closep) int fd = store->left_behind[0] ? open(store->left_behind, O_RDONLY | O_CLOEXEC) : -1;

    if (fd < 0)
        return store->left_behind[0] && is_shortage(-errno) ? negative_errno() : 0;
    return consider_state(store, fd, N_FILES);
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
            r = inherit_state_file(store, fd, n_files++);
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

/* A file that systemd has is never withdrawn, since it may hold the only good state. */
static int prepare_memory_file(const Store *store, StateFile *file, Error *error)
{
    if (file->is_handed_over)
        return 0;
    if (store->capacity < N_FILES)
        return error_set(error, -ENOSPC, "systemd's store has no room for %d descriptors", N_FILES);
    if (file->fd < 0)
        file->fd = memfd_create("perfstatd-state", MFD_CLOEXEC);
    if (file->fd < 0)
        return negative_errno();

    int r = hand_over("state", &file->fd, 1);
    if (r < 0)
        return error_set(error, r, "systemd cannot be given them: %s", strerror(-r));
    file->is_handed_over = true;
    return 0;
}

static int open_locked(const StateFile *file, int flags)
{
    CLEANUP(closep) int fd = open(file->path, flags | O_CLOEXEC | O_NOFOLLOW, 0600);

    if (fd < 0 || flock(fd, LOCK_EX | LOCK_NB) < 0)
        return negative_errno();
    return steal_fd(&fd);
}

static int blame_file(const StateFile *file, int code, Error *error)
{
    return error_set(error, code, "%s: %s", file->path,
                     code == -EWOULDBLOCK ? "another daemon has it" : strerror(-code));
}

/* A file that has been deleted can still be written to, but the next process would not find it. */
static int prepare_folder_file(const Store *store, StateFile *file, Error *error)
{
    CLEANUP(buffer_done) Buffer state = { 0 };
    uint64_t sequence = 0;
    struct stat ours;

    if (file->fd >= 0 && fstat(file->fd, &ours) == 0 && file_is_at(&ours, file->path))
        return 0;
    closep(&file->fd);
    CLEANUP(closep) int fd = open_locked(file, O_RDWR | O_CREAT);
    if (fd < 0)
        return blame_file(file, fd, error);

    /* The folder may have been out of reach at the start. Our totals would then replace higher ones. */
    int r = read_state(fd, &state, &sequence, &(Error){ "" });
    if (is_shortage(r))
        return r;
    if (r == 0 && sequence > store->sequence)
        return error_set(error, -EEXIST, "%s has later ones; restart the daemon to go on from those",
                         file->path);
    file->fd = steal_fd(&fd);
    return 0;
}

static int prepare_files(Store *store, Error *error)
{
    for (StateFile *file = store->files; file < store->files + N_FILES; file++) {
        int r = store->keeper == KEPT_BY_SYSTEMD ? prepare_memory_file(store, file, error)
                                                 : prepare_folder_file(store, file, error);
        if (r < 0)
            return r;
    }
    return 0;
}

/* It only reads, which works in a folder that is full or read-only. Other trouble shows at the first save. */
static int read_folder(Store *store)
{
    Error why;

    for (size_t i = 0; i < N_FILES; i++) {
        CLEANUP(closep) int fd = open_locked(&store->files[i], O_RDONLY);

        if (fd == -EWOULDBLOCK) {
            blame_file(&store->files[i], fd, &why);
            log_event(LOG_WARNING, "state", "totals will not survive a restart: %s", why.message);
            store->keeper = KEPT_BY_NOBODY;
            return 0;
        }
        int r = fd < 0 ? fd : consider_state(store, fd, i);
        if (is_shortage(r))
            return r;
    }
    return 0;
}

static Keeper choose_keeper(Store *store)
{
    bool has_systemd = getenv("NOTIFY_SOCKET") && store->capacity > 0;
    bool has_folder = runtime_path(store->files[0].path, PATH_MAX, NULL, "state.0") &&
                      runtime_path(store->files[1].path, PATH_MAX, NULL, "state.1");

    if (has_folder && (!has_systemd || store->capacity < N_FILES))
        return KEPT_IN_FOLDER;
    return has_systemd ? KEPT_BY_SYSTEMD : KEPT_BY_NOBODY;
}

int store_new(Store **out, Sources *sources, Engine *engine, Web *web)
{
    CLEANUP(store_freep) Store *store = calloc(1, sizeof(*store));
    uint64_t capacity = DEFAULT_CAPACITY;
    int r = 0;

    if (!store)
        return -ENOMEM;
    text_to_u64(getenv("FDSTORE") ?: "", &capacity);
    *store = (Store){ .sources = sources,
                      .engine = engine,
                      .capacity = (size_t)MIN(capacity, MOST_STORED),
                      .files = { { .fd = -1 }, { .fd = -1 } } };
    store->keeper = choose_keeper(store);
    store->may_have_file = getenv("NOTIFY_SOCKET") &&
                           runtime_path(store->left_behind, sizeof(store->left_behind), NULL, "state");

    /* Counters cannot be handed over through a folder, so it is as if the store were too small for them. */
    if (store->keeper == KEPT_IN_FOLDER) {
        store->capacity = 0;
        store->overflowing = true;
        r = read_folder(store);
    }
    if (r == 0)
        r = inherit(store, web);
    if (r < 0)
        return r;
    *out = STEAL(store);
    return 0;
}

static int write_state(const Store *store, Error *error)
{
    const StateFile *file = &store->files[store->next_file];

    ssize_t n = pwrite(file->fd, store->state.data, store->state.length, 0);
    if (n == (ssize_t)store->state.length)
        return 0;

    int r = n < 0 ? negative_errno() : -ENOSPC;
    return store->keeper == KEPT_IN_FOLDER ? blame_file(file, r, error) : r;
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
    Error why = { "" };

    if (!store_is_active(store))
        return 0;

    int r = prepare_files(store, &why);
    if (r == 0)
        r = sources_save(store->sources, store->sequence + 1, &store->state);
    if (r == 0)
        r = write_state(store, &why);
    if (r < 0) {
        note_failure(store, error_message(&why, r));
        return r;
    }

    if (*store->fault.message)
        log_event(LOG_INFO, "state", "totals are saved and served again");
    store->fault.message[0] = '\0';
    store->sequence++;
    store->next_file = (store->next_file + 1) % N_FILES;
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
    if (is_due || *store->fault.message)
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

static int replace_counters(const int *fds, size_t n)
{
    int r = sd_notify(false, "FDSTOREREMOVE=1\nFDNAME=counters");

    return r < 0 ? r : hand_over("counters", fds, n);
}

void store_sync(Store *store)
{
    CLEANUP(buffer_done) Buffer fds = { 0 };
    uint64_t changes = engine_statistics(store->engine)->descriptor_changes;

    if (!store_is_active(store) || changes == store->stored_changes)
        return;
    engine_list_descriptors(store->engine, &fds);
    size_t n = fds.length / sizeof(int);
    bool has_room = !fds.failed && note_room(store, n);

    store_save(store);
    int r = fds.failed ? -ENOMEM : replace_counters((const int *)(void *)fds.data, has_room ? n : 0);
    if (r < 0)
        log_event(LOG_WARNING, "state", "cannot give systemd the counters: %s", strerror(-r));
    if (!is_shortage(r))
        store->stored_changes = changes;
}

bool store_is_active(const Store *store)
{
    return store->keeper != KEPT_BY_NOBODY;
}

const char *store_fault(const Store *store)
{
    return store->fault.message;
}

uint64_t store_count_failures(const Store *store)
{
    return store->n_failures;
}
