/* Something that measures beside the engine, and is sampled, paused, reset and served along with it. */
#pragma once

#include "core/base/error.h"
#include "core/base/words.h"
#include "exporter/writer.h"

struct Manager;

typedef struct Companion Companion;

/* A reload, a new plan, reopened groups, a pause, its end and a reset all come between a stop and a start. */
typedef struct CompanionKind {
    size_t size;

    /* Optional. The manager has its loop, but no settings or plan yet. done() follows even a failure. */
    int (*init)(Companion *companion);
    void (*done)(Companion *companion);

    /* Takes up the manager's settings and plan. It is called while counting is paused, too. */
    void (*start)(Companion *companion);
    /* Takes the last counts, and lets go of the plan and its counters. */
    void (*stop)(Companion *companion);

    void (*sample)(Companion *companion);
    void (*zero)(Companion *companion); /* optional */
    void (*write_metrics)(Companion *companion, Writer *writer);

    /* Only for those whose totals outlive the process: their annex of the saved state. */
    const char *annex;
    void (*save)(Companion *companion, Buffer *out);
    int (*restore)(Companion *companion, WordReader *reader);
} CompanionKind;

/* The first member of each kind's own struct. */
struct Companion {
    const CompanionKind *kind;
    struct Manager *manager;
    Companion *next;
    Error note;   /* what an operator should know, if anything */
    bool lacking; /* something that an operator could fix is missing */
};

#define FOR_EACH_COMPANION(companion, manager) \
    for (Companion *companion = (manager)->companions; companion; (companion) = (companion)->next)

int companions_create(struct Manager *manager);
void companions_free(struct Manager *manager);
/* All are started whatever happens. An error says that something had to go without memory or descriptors. */
int companions_start(struct Manager *manager);
void companions_stop(struct Manager *manager);
void companions_zero(struct Manager *manager);
Companion *companions_find(const struct Manager *manager, const CompanionKind *kind);

/* Replaces the note, which may be NULL, and logs it if it is new. */
void companion_set_note(Companion *companion, const char *event, const char *note, bool lacking);
