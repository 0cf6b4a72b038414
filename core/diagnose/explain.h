/* The words for a diagnosis. Every output takes its sentences from here, and only lays them out. */
#pragma once

#include "core/diagnose/diagnose.h"

/* What a frame does not tell about a subject. Each text may be NULL. */
typedef struct Wording {
    const char *title;       /* as it begins a sentence, such as "The command" */
    const char *perf_target; /* what follows the event in a perf record command */
    bool goes_on;            /* it is a command that has not ended yet */
} Wording;

typedef struct PathText {
    const char *nodes;   /* such as "P-cores: backend bound 37% > memory bound 23%"; "" for an empty path */
    const char *comment; /* what the last node means, and why the path goes no further */
    const char *record;  /* the perf record command that finds the code; "" without a perf target */
} PathText;

#define SUFFERERS_HEADING "Held up most"

/* No text is NULL. Names of cgroups and tasks are in them as they are, and may have any bytes. */
typedef struct Explanation {
    const char *verdict;   /* one sentence */
    Strings evidence;      /* sentences on the delays */
    Sufferers held_up;     /* of the host: the cgroups that are held up most */
    Strings sufferers;     /* a line for each of those */
    const char *waits_for; /* such as "/batch.service 91%, its own threads 8%"; "" without culprits */
    const char *delays;    /* in short, such as "throttled by the quota on /web"; "" if there are none */
    PathText paths[CORE_TYPE_LIMIT]; /* one for each of the diagnosis's */
    Strings not_looked_at;           /* each says what, and why */
    const char *next_step;
} Explanation;

/* `wording` may be NULL. The texts lie in the arena. 0 or -ENOMEM. */
int diagnosis_explain(const Diagnosis *diagnosis, const Wording *wording, Arena *arena, Explanation *out);

/* For a share of the wall time. */
const char *wall_state_name(Verdict state);

/* "P-cores" for cpu_core, "E-cores" for cpu_atom, or else the PMU's name. */
const char *core_type_title(const char *pmu);
