/*
 * What one process hands to the next. The format never leaves its machine, and is made of words as in
 * words.h:
 *
 *   header:    "perfstat", version, sequence, size in bytes, checksum of the rest
 *   sections:  any number, each: its name in one word, its size in bytes, its content
 *
 * The meter has a section for all columns, and each source of event counts has one. All begin with a ledger.
 * Of two states, the one with the higher sequence number is the later.
 */
#pragma once

#include "core/base/error.h"
#include "core/base/words.h"

enum { STATE_VERSION = 3 };

typedef struct StateHeader {
    char magic[WORD];
    uint64_t version, sequence, size, checksum;
} StateHeader;

/* Replaces the buffer's content. */
void state_begin(Buffer *state, uint64_t sequence);

/* All that is appended between these two calls is the section's. The first gives `start`. */
size_t state_begin_section(Buffer *state, const char *name);
void state_end_section(Buffer *state, size_t start);

int state_finish(Buffer *state);

/* Checks what was read, and brings it to the present version. -EBADMSG if it cannot be used. */
int state_open(Buffer *state, uint64_t *sequence, Error *error);

/* For a state that is open. False if it has no such section. */
bool state_find_section(const Buffer *state, const char *name, WordReader *section);

/* state_v1.c. Appends the sections for the content of a state of version 1. */
int state_convert_v1(WordReader content, Buffer *state);

/* state_v2.c. Appends the meter's section to a state that has the sections of version 2. */
int state_convert_v2(Buffer *state);
