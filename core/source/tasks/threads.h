/* What each thread of a process counts by itself, from when it is found. */
#pragma once

#include "core/source/tasks/process.h"
#include "core/source/tasks/task_counters.h"

/* Descriptors that several processes draw on. */
typedef struct DescriptorBudget {
    size_t limit, used;
} DescriptorBudget;

typedef struct Thread {
    TAILQ_ENTRY(Thread) link;
    ThreadId id;
    ThreadFacts facts;
    uint64_t ended_at; /* 0 while it lives */
    TaskCounters counters;
    Usage *usage;
    Usage **by_cpu; /* by CPU number, and NULL where it has not run; NULL if it is not counted by CPU */
} Thread;

typedef struct Threads {
    UsageSet *usages;
    Kernel *kernel;
    DescriptorBudget *budget;
    size_t limit; /* of living threads */
    bool by_cpu;  /* while descriptors are plentiful */

    TAILQ_HEAD(ThreadQueue, Thread) all; /* in the order in which they were found */
    size_t n_living, n_left_out;
} Threads;

#define FOR_EACH_THREAD(thread, threads) \
    for (Thread *thread = TAILQ_FIRST(&(threads)->all); thread; (thread) = TAILQ_NEXT(thread, link))

/* Takes the last counts of those that have exited, and starts counting the list's new ones. */
void threads_update(Threads *threads, const Process *process, const ThreadList *list, bool at_exec);

/* Adds what each has counted since the last call to its Usages. */
void threads_read(Threads *threads);

/* Drops those that ended before that time. */
void threads_forget(Threads *threads, uint64_t ended_before);
/* Drops the ended ones that were found first, until only so many are left. */
void threads_limit_ended(Threads *threads, size_t most);
void threads_clear(Threads *threads);

/* The latest to have had that tid, or NULL. */
const Thread *threads_find(const Threads *threads, pid_t tid);

/* Borrows the thread's name. */
static inline Subject thread_subject(const Thread *thread)
{
    return (Subject){
        .kind = SUBJECT_THREAD, .pid = thread->id.pid, .tid = thread->id.tid, .name = thread->facts.comm
    };
}
