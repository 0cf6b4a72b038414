#include "daemon/collector/state_files.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "core/base/file.h"
#include "core/meter/state.h"
#include "daemon/collector/fd_store.h"
#include "daemon/common/log.h"
#include "daemon/common/runtime.h"

enum { STATE_LIMIT = 1 << 30 };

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

/* Takes the file's state if it is the latest so far. `index` is the file's, or N_STATE_FILES for another. */
static int consider_state(StateFiles *files, int fd, size_t index)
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
    if (r == 0 && sequence > files->sequence) {
        SWAP(files->state, state);
        files->sequence = sequence;
        files->next = (index + 1) % N_STATE_FILES;
    }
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

/* It only reads, which works in a folder that is full or read-only. Other trouble shows at the first save. */
static int read_folder(StateFiles *files)
{
    Error why;

    for (size_t i = 0; i < N_STATE_FILES; i++) {
        CLEANUP(closep) int fd = open_locked(&files->items[i], O_RDONLY);

        if (fd == -EWOULDBLOCK) {
            blame_file(&files->items[i], fd, &why);
            log_event(LOG_WARNING, "state", "totals will not survive a restart: %s", why.message);
            files->keeper = KEPT_BY_NOBODY;
            return 0;
        }
        int r = fd < 0 ? fd : consider_state(files, fd, i);
        if (is_shortage(r))
            return r;
    }
    return 0;
}

int state_files_open(StateFiles *files)
{
    bool has_systemd = getenv("NOTIFY_SOCKET");
    size_t capacity = has_systemd ? fd_store_capacity() : 0;

    *files = (StateFiles){ .items = { { .fd = -1 }, { .fd = -1 } } };
    files->rescue_may_exist = has_systemd && runtime_path(files->rescue_path, PATH_MAX, NULL, "state");

    bool has_folder = runtime_path(files->items[0].path, PATH_MAX, NULL, "state.0") &&
                      runtime_path(files->items[1].path, PATH_MAX, NULL, "state.1");
    if (has_folder && capacity < N_STATE_FILES) {
        files->keeper = KEPT_IN_FOLDER;
        return read_folder(files);
    }
    files->keeper = capacity > 0 ? KEPT_BY_SYSTEMD : KEPT_BY_NOBODY;
    return 0;
}

void state_files_done(StateFiles *files)
{
    for (size_t i = 0; i < N_STATE_FILES; i++)
        closep(&files->items[i].fd);
    buffer_done(&files->state);
}

int state_files_inherit(StateFiles *files, int fd)
{
    size_t index = files->n_inherited++;
    int r = consider_state(files, fd, index);

    if (index < N_STATE_FILES && files->keeper == KEPT_BY_SYSTEMD)
        files->items[index] = (StateFile){ .fd = fd, .is_handed_over = true };
    else
        close(fd);
    return r;
}

void state_files_write_rescue(const StateFiles *files)
{
    if (!files->rescue_path[0] || files->sequence == 0 || files->state.failed)
        return;

    CLEANUP(closep) int fd = open(files->rescue_path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (fd < 0 || write(fd, files->state.data, files->state.length) != (ssize_t)files->state.length)
        log_event(LOG_WARNING, "state", "cannot keep the totals in %s: %m", files->rescue_path);
}

int state_files_read_rescue(StateFiles *files)
{
    assert(files->sequence == 0);
    if (!files->rescue_path[0])
        return 0;

    CLEANUP(closep) int fd = open(files->rescue_path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return is_shortage(-errno) ? negative_errno() : 0;
    return consider_state(files, fd, N_STATE_FILES);
}

/* A file that systemd has is never withdrawn, since it may hold the only good state. */
static int prepare_memory_file(StateFile *file, Error *error)
{
    if (file->is_handed_over)
        return 0;
    if (fd_store_capacity() < N_STATE_FILES)
        return error_set(error, -ENOSPC, "systemd's store has no room for %d descriptors", N_STATE_FILES);
    if (file->fd < 0)
        file->fd = memfd_create("perfstatd-state", MFD_CLOEXEC);
    if (file->fd < 0)
        return negative_errno();

    int r = fd_store_add(STATE_FD_NAME, &file->fd, 1);
    if (r < 0)
        return error_set(error, r, "systemd cannot be given them: %s", strerror(-r));
    file->is_handed_over = true;
    return 0;
}

/* A file that has been deleted can still be written to, but the next process would not find it. */
static int prepare_folder_file(const StateFiles *files, StateFile *file, Error *error)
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
    if (r == 0 && sequence > files->sequence)
        return error_set(error, -EEXIST, "%s has later ones; restart the daemon to go on from those",
                         file->path);
    file->fd = steal_fd(&fd);
    return 0;
}

int state_files_prepare(StateFiles *files, Error *error)
{
    assert(files->keeper != KEPT_BY_NOBODY);
    for (StateFile *file = files->items; file < files->items + N_STATE_FILES; file++) {
        int r = files->keeper == KEPT_BY_SYSTEMD ? prepare_memory_file(file, error)
                                                 : prepare_folder_file(files, file, error);
        if (r < 0)
            return r;
    }
    return 0;
}

int state_files_write(StateFiles *files, Error *error)
{
    const StateFile *file = &files->items[files->next];

    assert(file->fd >= 0);
    ssize_t n = pwrite(file->fd, files->state.data, files->state.length, 0);
    if (n != (ssize_t)files->state.length) {
        int r = n < 0 ? negative_errno() : -ENOSPC;

        return files->keeper == KEPT_IN_FOLDER ? blame_file(file, r, error) : r;
    }

    files->sequence++;
    files->next = (files->next + 1) % N_STATE_FILES;
    if (files->rescue_may_exist && (unlink(files->rescue_path) == 0 || errno == ENOENT))
        files->rescue_may_exist = false;
    return 0;
}
