/*
 * The names of the columns that say what became of the time for which a subject wanted a CPU. The scheduler
 * source fills them, and a diagnosis reads them.
 *
 * All but the pressure are in thread-seconds: two threads that wait for a second have waited for two. A
 * cgroup includes those below it, and a process its descendants.
 */
#pragma once

#define COLUMN_RUNNING "running"     /* on a CPU, without what was stolen */
#define COLUMN_STEAL "steal"         /* on a CPU that the hypervisor gave to others */
#define COLUMN_WAITING "waiting"     /* runnable but not running, as in the kernel's schedstat */
#define COLUMN_THROTTLED "throttled" /* the part of the waiting in which a quota, at any level, held it */
#define COLUMN_PRESSURE \
    "cpu_pressure" /* the kernel's figure: a mean over the CPUs on which it was not idle */

/*
 * Waiting that was not throttled, by who ran instead: a cgroup's path, and for the root cgroup a task's name.
 */
#define COLUMN_DISPLACED "displaced"
enum { DISPLACED_CULPRIT, DISPLACED_COMM };
#define OWN_THREADS "self" /* the culprit, where a process waits for itself */

/* From this share on, a quota is what limits a subject. */
#define MUCH_THROTTLED 0.1

/* Throttled time, by the path of the cgroup whose quota it was, and that quota in CPUs. */
#define COLUMN_HELD "held"
enum { HELD_HOLDER, HELD_QUOTA };
