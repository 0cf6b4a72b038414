#pragma once

#include <sys/types.h>

#include "core/host/layout.h"

typedef enum SubjectKind {
    SUBJECT_PLACE,
    SUBJECT_CGROUP,
    SUBJECT_PROCESS,
    SUBJECT_THREAD,
    N_SUBJECT_KINDS
} SubjectKind;

/* What a number is about. Each output makes its own labels from this. Fields that do not apply are zero. */
typedef struct Subject {
    SubjectKind kind;
    Place place; /* also of a thread that is taken on one CPU */
    pid_t pid, tid;
    const char *name; /* a cgroup's path, or a task's command; any bytes */

    /* What a cgroup's path shows. */
    const char *unit, *pod_uid, *container_id;

    bool nested;          /* an ancestor of the cgroup is exported too */
    bool unselected;      /* the cgroup is not exported; only frames that ask for all have such rows */
    bool removed;         /* the cgroup is gone, or the process has exited */
    bool partly_measured; /* it may also run on CPUs that are left out */
    bool user_only;       /* its counts leave out the kernel's share */
} Subject;

/* "system", "socket" and so on; or "cgroup", "process" or "thread". */
static inline const char *subject_scope(const Subject *subject)
{
    switch (subject->kind) {
    case SUBJECT_CGROUP:
        return "cgroup";
    case SUBJECT_PROCESS:
        return "process";
    case SUBJECT_THREAD:
        return "thread";
    default:
        return scope_name(subject->place.scope);
    }
}

/* Its number within that scope. */
static inline int subject_id(const Subject *subject)
{
    if (subject->kind == SUBJECT_THREAD)
        return subject->tid;
    return subject->kind == SUBJECT_PROCESS ? subject->pid : subject->place.id;
}

/* Orders subjects by what identifies them: the kind, and then the place, the path or the ids. */
int subject_compare(const Subject *a, const Subject *b);

/* Replaces its texts with copies in the arena. */
int subject_adopt(Subject *subject, Arena *arena);
