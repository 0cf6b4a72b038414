/* What the sources and their owner say about themselves. */
#pragma once

#include "core/base/arena.h"

typedef enum ErrorCause {
    CAUSE_OPEN,
    CAUSE_READ,
    CAUSE_RELOAD,
    CAUSE_PLAN,
    CAUSE_ACCEPT,
    CAUSE_TLS,
    CAUSE_AUTH,
    CAUSE_TIMEOUT,
    N_CAUSES
} ErrorCause;

typedef struct CgroupHealth {
    const char *method;  /* NULL if no cgroups are selected */
    const char *failure; /* why none can be counted, or NULL */
    size_t exported, removed, left_out;
    uint64_t read_errors;
} CgroupHealth;

/* Each is NaN if it is unknown. */
typedef struct ProcessHealth {
    double cpu_seconds, virtual_bytes, resident_bytes, open_descriptors, descriptor_limit, start_time_seconds;
} ProcessHealth;

typedef struct Health {
    const char *version, *state, *last_error;
    Strings notes;
    Strings faults; /* those of the notes that call for action */
    const char *pause_reason;
    uint64_t pause_ends_at; /* 0 if that is not known */
    bool paused, leaves_room;

    const char *settings_hash;
    Strings settings_files, listen;
    uint64_t interval, window;
    bool reload_failed;
    double certificate_expires_at; /* in Unix time; 0 without TLS */

    uint64_t samples, missed_samples, sampling_time, reopens, web_restarts, save_errors;
    uint64_t errors[N_CAUSES];
    size_t groups, descriptors; /* that the host's plan takes */
    bool reads_with_bpf;
    const char *why_no_culprits; /* why BPF does not tell who waits for whom; or NULL */
    size_t implausible_counters, starved_groups;
    CgroupHealth cgroups;
    ProcessHealth process;
} Health;
