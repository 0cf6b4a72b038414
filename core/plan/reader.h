/* What the setting `reader` means. Everything else goes by the ReaderChoice in the plan. */
#pragma once

#include "core/base/macro.h"

/* The first takes whichever of the others is cheaper for the plan. */
typedef enum Reader { READER_AUTO, READER_SYSCALL, READER_BPF } Reader;

/* A zeroed choice uses no BPF. */
typedef struct ReaderChoice {
    bool may_use_bpf;
    bool requires_bpf;               /* going without is a fault, and not just slower */
    bool bpf_lacks_times;            /* this kernel lets BPF read a counter, but not how long it has run */
    const char *cgroups_without_bpf; /* why cgroups cannot share the host's counters, or NULL */
} ReaderChoice;

/* What is said before the cause, where BPF is required in vain. */
#define READER_FAULT "'reader' is bpf, but counters are read with read(), because "

static inline ReaderChoice reader_choose(Reader setting)
{
    if (setting == READER_SYSCALL)
        return (ReaderChoice){ .cgroups_without_bpf = "'reader' is syscall" };
    return (ReaderChoice){ .may_use_bpf = true, .requires_bpf = setting == READER_BPF };
}
