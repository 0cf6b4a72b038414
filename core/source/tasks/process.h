/* A running process, held by a pidfd so that another which gets its pid is never taken for it. */
#pragma once

#include "core/base/arena.h"
#include "core/base/error.h"

typedef struct Process {
    pid_t pid;
    int pidfd; /* becomes readable when the last thread has exited */
} Process;

#define NO_PROCESS ((Process){ .pidfd = -1 })

typedef struct ThreadId {
    pid_t pid, tid;
} ThreadId;

/* In the order of their tids. */
typedef struct ThreadList {
    Arena arena;
    ARRAY(ThreadId) ids;
} ThreadList;

typedef struct ThreadFacts {
    uint64_t born;    /* in clock ticks; it tells apart two threads that had the same tid */
    bool is_runnable; /* it is running, or waits for a CPU */
    bool has_exited;
    char comm[16];
} ThreadFacts;

/* -ESRCH if there is none of that pid, and -EINVAL if the pid is that of a further thread. */
int process_open(Process *process, pid_t pid, Error *error);
void process_close(Process *process);

bool process_has_exited(const Process *process);

/* Replaces the list with its threads and, if asked, those of its descendants. -ESRCH once it has exited. */
int process_list_threads(const Process *process, bool descendants, ThreadList *list);

/* Replaces the list with the threads of those processes, or with just those threads. Any that is gone is left
 * out. */
int threads_list_named(const Indices *ids, bool are_threads, ThreadList *list);

/* Likewise for those processes with all their descendants. */
int threads_list_families(const Indices *pids, ThreadList *list);

/* The pid of the process that a thread belongs to, or 0. */
pid_t thread_find_owner(pid_t tid);

/* Its index, or NO_INDEX. */
size_t thread_list_find(const ThreadList *list, pid_t tid);
void thread_list_done(ThreadList *list);

/* Its own and that of the children which it has waited for, in whole ticks; 0 if it is gone. */
double process_cpu_seconds(pid_t pid);

/* -ESRCH if that process has no such thread. */
int thread_read_facts(ThreadId id, ThreadFacts *facts);
