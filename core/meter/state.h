/*
 * What one process hands to the next: the totals, and the last reading of each open group, taken at the same
 * moment. With the groups' descriptors the next process goes on from there and misses nothing.
 */
#pragma once

#include "core/base/words.h"
#include "core/source/cpus/engine.h"

/* Replaces the buffer's content. Of two saved states, the one with the higher sequence number is the later.
 */
int engine_save(Engine *engine, uint64_t sequence, Buffer *out);

/* What was appended to a saved state, from `start` on, becomes an annex. The engine ignores those. */
int state_close_annex(Buffer *state, size_t start, const char *name);

/* For a state that has been checked. The reader is empty if there is no such annex. */
WordReader state_open_annex(const void *state, const char *name);

/* Whether the bytes are a whole state of a version that can be read. */
int state_check(const void *data, size_t size, uint64_t *sequence, Error *error);

/*
 * Call it before the first plan. Descriptors that belong to a complete group are taken, and set to -1.
 * Returns how many were. On failure the engine is as it was.
 */
int engine_restore(Engine *engine, const void *data, size_t size, int *fds, size_t n_fds, Error *error);

/* How many inherited groups are counting on the first CPU that has any. */
size_t engine_count_inherited(const Engine *engine);

/* Appends the descriptors of all open groups, as ints. */
void engine_list_descriptors(const Engine *engine, Buffer *fds);
