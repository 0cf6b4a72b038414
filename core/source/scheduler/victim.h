/*
 * The delays of the host, a cgroup or a process: totals, and their parts in each bucket of the window.
 *
 * Only the few culprits that matter most of late are shown, and the rest add up under one name. A culprit
 * that loses its place keeps its total, so that it goes on from there if it comes back.
 */
#pragma once

#include "core/base/words.h"
#include "core/frame/delays.h"
#include "core/kernel/kernel_time.h"
#include "core/meter/window.h"
#include "core/source/scheduler/files.h"

enum { SHOWN_CULPRITS = 5, KNOWN_CULPRITS = 32 };

/* In seconds. The total is NaN until something is known. */
typedef struct Sum {
    double total, fresh; /* `fresh` is of the interval that is open */
    bool has_gap;        /* in that interval. Its bucket will be NaN */
    float buckets[WINDOW_MOST_BUCKETS + WINDOW_SPARE_BUCKETS];
} Sum;

typedef struct Blame {
    Sum waiting;
    bool is_shown;
    char name[];
} Blame;

typedef struct Victim {
    bool exists, is_selected, is_nested;
    uint64_t since, removed_at;
    Sum amounts[N_DELAYS], running, others;
    Blame *blames[KNOWN_CULPRITS];
    size_t n_blames;
    double held; /* by BPF: what its threads have waited for any quota in the interval that is open */

    /* The files' counters at the last read. */
    KernelTime pressure, own_throttled, inherited_throttled;
    uint64_t quotas_identity;
    char path[];
} Victim;

/* NULL if memory ran out. */
Victim *victim_new(const char *path, uint64_t now);
void victim_free(Victim *victim);

/* NaN adds nothing. */
void amount_add(Sum *amount, double seconds);

/* For a step that has been checked, so that NaN is one which cannot be true. It leaves a gap. */
void amount_add_step(Sum *amount, double seconds);

/* `culprit` is NULL for one that has no name. */
void victim_blame(Victim *victim, const char *culprit, double seconds);

/* Enters what has been added since the last call into the window's newest bucket. */
void victim_end_interval(Victim *victim, const Window *window, bool is_new_bucket);

void victim_clear_window(Victim *victim, uint64_t now);
void victim_zero(Victim *victim);

/* All but the subject. */
int victim_report(const Victim *victim, const Window *window, uint64_t length, uint64_t now, Arena *arena,
                  DelayRow *row);

void victim_save(const Victim *victim, Buffer *out);
int victim_restore(Victim **out, WordReader *reader, uint64_t now);
