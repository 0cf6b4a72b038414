/*
 * procfs is looked up by number, and a number can change hands. So the pidfd is asked afterwards: if the
 * process has still not exited, then the number was its own all along.
 */
#include "core/source/tasks/process.h"

#include <poll.h>
#include <stdio.h>
#include <sys/syscall.h>

#include "core/base/file.h"
#include "core/base/text.h"

pid_t thread_find_owner(pid_t tid)
{
    CLEANUP(buffer_done) Buffer status = { 0 };
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/status", tid);
    const char *line =
        file_read(path, 1 << 20, &status) < 0 ? NULL : strstr(buffer_text(&status) ?: "", "\nTgid:");
    return line ? (pid_t)strtol(line + strlen("\nTgid:"), NULL, 10) : 0;
}

int process_open(Process *process, pid_t pid, Error *error)
{
    CLEANUP(process_close) Process opened = { pid, (int)syscall(SYS_pidfd_open, pid, 0) };

    if (opened.pidfd < 0) {
        int r = negative_errno();
        pid_t owner = thread_find_owner(pid);

        if (owner > 0 && owner != pid)
            return error_set(error, -EINVAL, "%d is a thread of process %d; name the process", pid, owner);
        if (r == -ESRCH || r == -ENOENT || r == -EINVAL)
            return error_set(error, -ESRCH, "there is no process %d", pid);
        return error_set(error, r, "cannot open process %d: %s", pid, strerror(-r));
    }

    int r = file_look_up("/proc/%d/task", pid);
    if (is_shortage(r))
        return error_set(error, r, "cannot look at process %d: %s", pid, strerror(-r));
    if (process_has_exited(&opened))
        return error_set(error, -ESRCH, "process %d has exited", pid);
    if (r < 0)
        return error_set(
            error, -EACCES,
            "/proc hides the threads of process %d, as it does with hidepid= or ProtectProc=", pid);
    *process = (Process){ pid, steal_fd(&opened.pidfd) };
    return 0;
}

void process_close(Process *process)
{
    closep(&process->pidfd);
}

bool process_has_exited(const Process *process)
{
    return process->pidfd < 0 || poll(&(struct pollfd){ process->pidfd, POLLIN, 0 }, 1, 0) > 0;
}

static int add_threads(ThreadList *list, pid_t pid)
{
    Strings names = { 0 };

    int r = file_list(&list->arena, &names, "/proc/%d/task", pid);
    for (size_t i = 0; r >= 0 && i < names.n; i++)
        r = array_push(&list->arena, &list->ids, (ThreadId){ pid, (pid_t)strtol(names.items[i], NULL, 10) });
    return r;
}

/* A child may be gone before we come to it, and some kernels do not list children at all. */
static int add_children(ThreadList *list, ThreadId parent)
{
    CLEANUP(buffer_done) Buffer children = { 0 };
    char path[64], *rest;
    pid_t child;

    snprintf(path, sizeof(path), "/proc/%d/task/%d/children", parent.pid, parent.tid);
    if (file_read(path, 1 << 20, &children) < 0 || !buffer_text(&children))
        return 0;
    for (rest = children.data; rest && (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
        if (add_threads(list, child) == -ENOMEM)
            return -ENOMEM;
    return 0;
}

static int compare_tids(const void *a, const void *b)
{
    return ((const ThreadId *)a)->tid - ((const ThreadId *)b)->tid;
}

static int add_family(ThreadList *list, pid_t pid)
{
    size_t first = list->ids.n;

    int r = add_threads(list, pid);
    for (size_t i = first; r >= 0 && i < list->ids.n; i++)
        r = add_children(list, list->ids.items[i]);
    return r;
}

int process_list_threads(const Process *process, bool descendants, ThreadList *list)
{
    thread_list_done(list);

    int r = descendants ? add_family(list, process->pid) : add_threads(list, process->pid);
    if (list->ids.n > 0)
        qsort(list->ids.items, list->ids.n, sizeof(ThreadId), compare_tids);
    return process_has_exited(process) ? -ESRCH : MIN(r, 0);
}

static bool has_process(const ThreadList *list, pid_t pid)
{
    FOR_EACH(id, list->ids)
        if (id->pid == pid)
            return true;
    return false;
}

int threads_list_families(const Indices *pids, ThreadList *list)
{
    size_t n_kept = 0;

    thread_list_done(list);
    FOR_EACH(pid, *pids)
        if (!has_process(list, (pid_t)*pid) && add_family(list, (pid_t)*pid) == -ENOMEM)
            return -ENOMEM;
    if (list->ids.n > 0)
        qsort(list->ids.items, list->ids.n, sizeof(ThreadId), compare_tids);

    /* One that was named before its ancestor has been listed twice. */
    FOR_EACH(id, list->ids)
        if (n_kept == 0 || list->ids.items[n_kept - 1].tid != id->tid)
            list->ids.items[n_kept++] = *id;
    list->ids.n = n_kept;
    return 0;
}

int threads_list_named(const Indices *ids, bool are_threads, ThreadList *list)
{
    int r = 0;

    thread_list_done(list);
    for (size_t i = 0; r != -ENOMEM && i < ids->n; i++) {
        pid_t id = (pid_t)ids->items[i], owner = are_threads ? thread_find_owner(id) : 0;

        if (!are_threads)
            r = add_threads(list, id);
        else if (owner > 0)
            r = array_push(&list->arena, &list->ids, (ThreadId){ owner, id });
    }
    if (list->ids.n > 0)
        qsort(list->ids.items, list->ids.n, sizeof(ThreadId), compare_tids);
    return r == -ENOMEM ? r : 0;
}

size_t thread_list_find(const ThreadList *list, pid_t tid)
{
    const ThreadId key = { .tid = tid },
                   *found = list->ids.n > 0
                                ? bsearch(&key, list->ids.items, list->ids.n, sizeof(key), compare_tids)
                                : NULL;

    return found ? (size_t)(found - list->ids.items) : NO_INDEX;
}

void thread_list_done(ThreadList *list)
{
    arena_done(&list->arena);
    *list = (ThreadList){ 0 };
}

/* The fields of a stat file, as proc(5) numbers them. */
enum { STAT_NAME = 2, STAT_USER_TIME = 14, STAT_CHILDREN_SYSTEM_TIME = 17, STAT_START_TIME = 22 };

/* Or 0, if there is no such field. The name may hold any byte, parentheses among them. */
static uint64_t stat_number(const char *stat, int wanted)
{
    const char *field = strrchr(stat, ')');

    for (int number = STAT_NAME; field && number < wanted; number++)
        field = strchr(field + 1, ' ');
    return field ? strtoull(field, NULL, 10) : 0;
}

double process_cpu_seconds(pid_t pid)
{
    char stat[2048];
    uint64_t ticks = 0;

    if (file_read_text(stat, sizeof(stat), "/proc/%d/stat", pid) < 0)
        return 0;
    for (int field = STAT_USER_TIME; field <= STAT_CHILDREN_SYSTEM_TIME; field++)
        ticks += stat_number(stat, field);
    return (double)ticks / (double)sysconf(_SC_CLK_TCK);
}

int thread_read_facts(ThreadId id, ThreadFacts *facts)
{
    char stat[2048];

    int r = file_read_text(stat, sizeof(stat), "/proc/%d/task/%d/stat", id.pid, id.tid);
    if (r < 0)
        return r == -ENOENT ? -ESRCH : r;

    const char *name = strchr(stat, '('), *name_end = strrchr(stat, ')');
    if (!name || !name_end || name_end[1] != ' ')
        return -EBADMSG;

    facts->is_runnable = name_end[2] == 'R';
    facts->has_exited = name_end[2] == 'Z' || name_end[2] == 'X';
    facts->born = stat_number(stat, STAT_START_TIME);
    snprintf(facts->comm, sizeof(facts->comm), "%.*s", (int)(name_end - name - 1), name + 1);
    return 0;
}
