#include "core/subject/subject.h"

int subject_compare(const Subject *a, const Subject *b)
{
    if (a->kind == SUBJECT_CGROUP && b->kind == SUBJECT_CGROUP)
        return strcmp(a->name, b->name);

    const int pairs[][2] = {
        { a->kind, b->kind },
        { a->pid, b->pid },
        { a->tid, b->tid },
        { a->place.scope, b->place.scope },
        { a->place.socket, b->place.socket },
        { a->place.die, b->place.die },
        { a->place.id, b->place.id },
    };
    for (size_t i = 0; i < ELEMENTS(pairs); i++)
        if (pairs[i][0] != pairs[i][1])
            return pairs[i][0] < pairs[i][1] ? -1 : 1;
    return 0;
}

int subject_adopt(Subject *subject, Arena *arena)
{
    const char **texts[] = { &subject->name, &subject->unit, &subject->pod_uid, &subject->container_id };

    for (size_t i = 0; i < ELEMENTS(texts); i++)
        if (arena_adopt(arena, texts[i]) < 0)
            return -ENOMEM;
    return 0;
}
