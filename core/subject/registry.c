/* The table of entries, by index and by subject. */
#include <search.h>

#include "core/subject/registry_internal.h"

static int compare_subjects(const void *a, const void *b)
{
    return subject_compare(a, b);
}

static Record *find_record(const Registry *registry, const Subject *subject)
{
    Subject **found = tfind(subject, &registry->by_subject, compare_subjects);

    return found ? CONTAINER_OF(*found, Record, entry.subject) : NULL;
}

Record *registry_find_cgroup(const Registry *registry, const char *path)
{
    return find_record(registry, &(Subject){ .kind = SUBJECT_CGROUP, .name = path });
}

/* The lowest, so that listeners' arrays stay short. NO_INDEX if memory ran out. */
static size_t find_free_index(Registry *registry)
{
    while (registry->first_gap < registry->end_index && registry->by_index[registry->first_gap])
        registry->first_gap++;
    if (registry->first_gap < registry->room)
        return registry->first_gap;

    size_t room = MAX(2 * registry->room, (size_t)16);
    Record **by_index = reallocarray(registry->by_index, room, sizeof(Record *));
    if (!by_index)
        return NO_INDEX;
    registry->by_index = by_index;
    registry->room = room;
    return registry->first_gap;
}

static Record *record_new(const Subject *original)
{
    Subject subject = *original;
    const char **texts[] = { &subject.name, &subject.unit, &subject.pod_uid, &subject.container_id };
    CgroupNames names;
    size_t size = 0;

    if (subject.kind == SUBJECT_CGROUP) {
        cgroup_path_names(original->name, &names);
        subject = (Subject){ .kind = SUBJECT_CGROUP,
                             .name = original->name,
                             .unit = names.unit,
                             .pod_uid = names.pod_uid,
                             .container_id = names.container_id };
    }
    for (size_t i = 0; i < ELEMENTS(texts); i++)
        if (*texts[i])
            size += strlen(*texts[i]) + 1;
    Record *record = calloc(1, sizeof(*record) + size);
    if (!record)
        return NULL;

    char *end = record->texts;
    for (size_t i = 0; i < ELEMENTS(texts); i++) {
        const char *text = *texts[i];
        if (!text)
            continue;
        *texts[i] = end;
        end = stpcpy(end, text) + 1;
    }
    record->entry.subject = subject;
    return record;
}

Record *registry_add_record(Registry *registry, const Subject *subject)
{
    CLEANUP(freep) Record *record = record_new(subject);
    size_t index = find_free_index(registry);

    if (!record || index == NO_INDEX)
        return NULL;
    if (!tsearch(&record->entry.subject, &registry->by_subject, compare_subjects))
        return NULL;
    record->entry.index = index;
    registry->by_index[index] = record;
    registry->end_index = MAX(registry->end_index, index + 1);
    return STEAL(record);
}

void registry_remove_record(Registry *registry, Record *record)
{
    tdelete(&record->entry.subject, &registry->by_subject, compare_subjects);
    registry->by_index[record->entry.index] = NULL;
    registry->first_gap = MIN(registry->first_gap, record->entry.index);
    while (registry->end_index > 0 && !registry->by_index[registry->end_index - 1])
        registry->end_index--;
    free(record);
}

RegistryEntry *registry_next(const Registry *registry, size_t index)
{
    for (; index < registry->end_index; index++)
        if (registry->by_index[index])
            return &registry->by_index[index]->entry;
    return NULL;
}

Registry *registry_new(void)
{
    Registry *registry = calloc(1, sizeof(*registry));
    if (!registry)
        return NULL;

    registry_init_cgroups(registry);
    if (!registry_add(registry, &(Subject){ .kind = SUBJECT_PLACE })) {
        registry_free(registry);
        return NULL;
    }
    return registry;
}

void registry_free(Registry *registry)
{
    if (!registry)
        return;

    FOR_EACH_ENTRY(entry, registry) {
        if (entry->node)
            entry->node->claim = NULL;
        if (entry->tracked)
            entry->tracked->tracker = NULL;
    }
    cgroup_tree_done(&registry->tree);
    for (size_t index = 0; index < registry->end_index; index++)
        if (registry->by_index[index])
            registry_remove_record(registry, registry->by_index[index]);
    free(registry->by_index);
    free(registry);
}

void registry_listen(Registry *registry, const RegistryListener *listener)
{
    assert(registry->n_listeners < ELEMENTS(registry->listeners));
    registry->listeners[registry->n_listeners++] = *listener;
}

RegistryEntry *registry_system(const Registry *registry)
{
    return &registry->by_index[0]->entry;
}

RegistryEntry *registry_add(Registry *registry, const Subject *subject)
{
    Record *record = find_record(registry, subject);
    if (record)
        return &record->entry;

    if (subject->kind == SUBJECT_CGROUP)
        return registry_add_lingering(registry, subject->name);

    record = registry_add_record(registry, subject);
    if (!record)
        return NULL;
    record->entry.presence = PRESENCE_LIVE;
    registry_inspect(registry, &record->entry);
    TELL_LISTENERS(registry, appeared, record);
    return &record->entry;
}
