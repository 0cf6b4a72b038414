/* A host's description, as 'perfstatctl capture' saves it: all that planning reads or asks the kernel. */
#pragma once

#include "core/base/error.h"
#include "core/host/snapshot.h"
#include "core/plan/pmu_model.h"

/* It starts out zeroed. */
typedef struct Capture {
    SysfsSnapshot snapshot; /* whose arena holds the rest too */
    PmuModels models;
    size_t descriptor_limit;
    const char *bpf_refusal; /* as in the Machine */
    bool bpf_lacks_times;
} Capture;

/* Whatever is wrong with the file is -EINVAL. */
int capture_read(Capture *capture, const char *path, Error *error);

/* The file's text, to be freed by the caller; NULL if memory ran out. The snapshot must be sealed. */
char *capture_print(const Capture *capture);

static inline void capture_done(Capture *capture)
{
    arena_done(&capture->snapshot.arena);
}
