/* Keeps each exported cgroup's `parent` true. It goes by paths, since a cgroup that lingers has no node. */
#include <search.h>
#include <stdio.h>

#include "core/base/text.h"
#include "core/subject/registry_internal.h"

static bool is_exported_cgroup(const RegistryEntry *entry)
{
    return entry->subject.kind == SUBJECT_CGROUP && entry->presence != PRESENCE_HIDDEN;
}

static void set_parent(RegistryEntry *entry, RegistryEntry *parent)
{
    if (entry->parent)
        record_of(entry->parent)->n_children--;
    if (parent)
        record_of(parent)->n_children++;
    entry->parent = parent;
    entry->subject.nested = parent != NULL;
}

static RegistryEntry *find_parent(const Registry *registry, const Record *record)
{
    char path[PATH_MAX];
    char *slash;

    snprintf(path, sizeof(path), "%s", path_of(record));
    while (!text_equal(path, "/") && (slash = strrchr(path, '/'))) {
        if (slash == path)
            slash++; /* the root keeps its slash */
        *slash = '\0';

        Record *above = registry_find_cgroup(registry, path);
        if (above && is_exported_cgroup(&above->entry))
            return &above->entry;
    }
    return NULL;
}

/* Orders as subject_compare() does, but a cgroup is equal to all that lie below it, and not to itself. */
static int compare_with_descendants(const void *a, const void *b)
{
    const Subject *cgroup = a, *other = b;

    if (other->kind != SUBJECT_CGROUP)
        return subject_compare(cgroup, other);

    size_t length = text_equal(cgroup->name, "/") ? 0 : strlen(cgroup->name);
    int order = strncmp(cgroup->name, other->name, length);
    if (order != 0)
        return order;
    if (text_equal(other->name, "/"))
        return 1;
    return '/' - (unsigned char)other->name[length];
}

void registry_nest(Registry *registry, Record *record)
{
    RegistryEntry *entry = &record->entry;

    set_parent(entry, find_parent(registry, record));

    /* As a rule it is a leaf, and nothing has to be walked. */
    if (!tfind(&entry->subject, &registry->by_subject, compare_with_descendants))
        return;
    FOR_EACH_ENTRY(other, registry)
        if (is_exported_cgroup(other) && other->parent == entry->parent &&
            compare_with_descendants(&entry->subject, &other->subject) == 0)
            set_parent(other, entry);
}

void registry_unnest(Registry *registry, Record *record)
{
    if (record->n_children > 0)
        FOR_EACH_ENTRY(other, registry)
            if (other->parent == &record->entry)
                set_parent(other, record->entry.parent);
    set_parent(&record->entry, NULL);
}
