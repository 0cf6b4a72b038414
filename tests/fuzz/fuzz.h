/* What the targets share. Each defines libFuzzer's entry point, which replay.c calls where there is no
 * libFuzzer. */
#pragma once

#include "core/base/arena.h"
#include "core/base/buffer.h"
#include "core/base/error.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

/* A property that holds for every input. */
#define require(condition) ((condition) ? (void)0 : fuzz_fail(__FILE__, __LINE__, #condition))
__attribute__((noreturn)) void fuzz_fail(const char *file, int line, const char *condition);

/* Whether a call was refused, in which case it must have said why. Clears the message for the next call. */
bool refused(int result, Error *error);

/*
 * The input as texts, which form feeds separate; those that are missing are empty. Each has an allocation of
 * just its size, so that reading past its end is noticed.
 */
enum { MOST_PARTS = 32 };
typedef struct Parts {
    char *texts[MOST_PARTS];
    size_t n;
} Parts;

Parts parts_split(const uint8_t *data, size_t size, size_t n);
void parts_done(Parts *parts);

/* A directory in $TMPDIR, which is removed at exit. */
const char *scratch_root(void);

/* The path is valid until the next call. */
const char *scratch_path(const char *name);

/* Makes the directories that the file needs. An empty text stands for no file. */
void scratch_write(const char *name, const void *bytes, size_t size);
void scratch_write_text(const char *name, const char *text);
