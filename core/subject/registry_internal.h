/* What the files of the registry share. */
#pragma once

#include "core/subject/registry.h"

typedef struct Record {
    RegistryEntry entry;
    TAILQ_ENTRY(Record) link; /* among the lingering, or the hidden */
    uint64_t vanished_at;
    size_t n_children;         /* the entries whose `parent` it is */
    CgroupNode *removed_nodes; /* they have a claim on it until the next sweep */
    char texts[];              /* the subject's, one after another */
} Record;

struct Registry {
    Record **by_index; /* with gaps */
    size_t room, end_index, first_gap;
    void *by_subject; /* for tsearch() */

    RegistryListener listeners[8];
    size_t n_listeners;

    const CgroupSettings *settings; /* NULL until the first selection */
    CgroupMount mount;              /* the last that was found */
    CgroupTree tree;
    Error failure;
    uint64_t now; /* as last told */

    TAILQ_HEAD(, Record) lingering; /* the oldest first */
    TAILQ_HEAD(, Record) hidden;    /* the next to be checked first */
    size_t n_live, n_lingering, n_hidden;

    CpuSet cpus_left_out;
    size_t next_to_inspect;

    bool admits_only_lingering; /* in the first part of a selection */
    bool is_offering;           /* cgroups that were left out before are being tried again */
    bool offer_is_due;
    bool has_long_paths;
};

#define TELL_LISTENERS(registry, event, record)                                                       \
    do {                                                                                              \
        for (size_t i_ = 0; i_ < (registry)->n_listeners; i_++)                                       \
            if ((registry)->listeners[i_].event)                                                      \
                (registry)->listeners[i_].event((registry)->listeners[i_].context, &(record)->entry); \
    } while (0)

static inline Record *record_of(RegistryEntry *entry)
{
    return CONTAINER_OF(entry, Record, entry);
}

static inline const char *path_of(const Record *record)
{
    return record->entry.subject.name;
}

/* registry.c. The caller gives a new record its presence. NULL if memory ran out, or if there is none. */
Record *registry_add_record(Registry *registry, const Subject *subject);
void registry_remove_record(Registry *registry, Record *record);
Record *registry_find_cgroup(const Registry *registry, const char *path);

/* registry_cgroups.c */
void registry_init_cgroups(Registry *registry);
RegistryEntry *registry_add_lingering(Registry *registry, const char *path);

/* registry_cpus.c. Sets `partly_measured` for one entry, or for the next few in turn. */
void registry_inspect(const Registry *registry, RegistryEntry *entry);
void registry_inspect_some(Registry *registry);

/* registry_nesting.c. For a cgroup that is about to be exported, and one that is about to stop being so. */
void registry_nest(Registry *registry, Record *record);
void registry_unnest(Registry *registry, Record *record);
