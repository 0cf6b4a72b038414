/* Saves and restores an engine alone, as the daemon's store does with all its sources. */
#pragma once

#include "core/meter/state.h"
#include "core/source/cpus/engine.h"

static inline int save_engine(Engine *engine, uint64_t sequence, Buffer *state)
{
    return sources_save(&(Sources){ .items = { engine_source(engine) }, .n = 1 }, sequence, state);
}

static inline int check_state(const void *data, size_t size, uint64_t *sequence, Error *error)
{
    CLEANUP(buffer_done) Buffer state = { 0 };

    buffer_append(&state, data, size);
    return state_open(&state, sequence, error);
}

static inline int restore_sources(Sources *sources, const void *data, size_t size, Error *error)
{
    CLEANUP(buffer_done) Buffer state = { 0 };
    uint64_t sequence;

    buffer_append(&state, data, size);
    int r = state_open(&state, &sequence, error);
    return r < 0 ? r : sources_restore(sources, &state, error);
}

static inline int restore_source(Source *source, const void *data, size_t size, Error *error)
{
    return restore_sources(&(Sources){ .items = { source }, .n = 1 }, data, size, error);
}

/* Returns how many of the descriptors it has taken. */
static inline int restore_engine(Engine *engine, const void *data, size_t size, int *fds, size_t n,
                                 Error *error)
{
    int r = restore_source(engine_source(engine), data, size, error);

    return r < 0 ? r : engine_claim_descriptors(engine, fds, n);
}
