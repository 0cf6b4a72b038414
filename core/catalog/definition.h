#pragma once

#include "core/catalog/entry.h"

/* In order of precedence, where metrics share a name. */
typedef enum Origin { ORIGIN_USER, ORIGIN_BUILT_IN, ORIGIN_CATALOG, N_ORIGINS } Origin;

/* When a metric's events must not be made into a group. */
typedef enum Constraint {
    CONSTRAINT_NONE,
    CONSTRAINT_ALWAYS,
    CONSTRAINT_NMI,
    CONSTRAINT_SMT,
    CONSTRAINT_THRESHOLD_AND_NMI,
} Constraint;

/* What the ? in a metric's events counts through. */
typedef enum Repetition { REPEAT_NEVER, REPEAT_PER_CHIP, REPEAT_PER_CORE } Repetition;

/* A metric as written. Fields that were left out are NULL. */
typedef struct Definition {
    const char *name, *formula, *description;
    const char *groups; /* separated by ; */
    const char *scale_unit, *threshold;
    const char *sample_with; /* the events that its description advises, separated by ; */
    const char *pmu;         /* the pattern that its Unit stands for */
    Constraint constraint;
    Repetition repetition;
    Origin origin;
    const char *where; /* file and line of a user's metric */
    bool is_offered;   /* a user's, but measured only when it is named */

    /* A built-in metric has several definitions, of which the first that works on the host is used. */
    const char *cpu_id;   /* only for CPUs that match; a user's may have this too */
    const char *not_for;  /* but not for those that match this */
    const char *level;    /* which cache it is about, where that differs between CPUs */
    const char *follows;  /* in place of a formula: this catalog metric, in its base unit */
    const char *lacks;    /* what the host lacks, where the formula comes down to NaN */
    const char *standard; /* the catalog's metric from which a user's takes what it lacks, even its formula */

    /* Where `formula` is a correction: what it replaces, and why. */
    const char *original, *why_corrected;
} Definition;

typedef ARRAY(Definition) Definitions;

/* Borrows the entry's texts. Unknown constraints and modes are taken as none. */
int definition_read(Definition *definition, Arena *arena, const Entry *entry, Origin origin);

/* Copies the texts of a catalog's definition, so that it outlives its entry. */
int definition_adopt(Definition *definition, Arena *arena);

/* Each gives -EINVAL for a word that it does not know. */
int constraint_parse(const char *text);
int repetition_parse(const char *text);

const char *origin_name(Origin origin);
