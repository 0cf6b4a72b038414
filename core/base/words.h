/*
 * Native 64-bit words. A text is its length and then its bytes, padded with at least one NUL to a whole word.
 */
#pragma once

#include "core/base/buffer.h"

enum { WORD = sizeof(uint64_t) };

#define WORDS_PUT(out, ...) \
    buffer_append(out, (const uint64_t[]){ __VA_ARGS__ }, sizeof((const uint64_t[]){ __VA_ARGS__ }))
#define WORDS_PUT_AMOUNTS(out, ...) \
    buffer_append(out, (const double[]){ __VA_ARGS__ }, sizeof((const double[]){ __VA_ARGS__ }))

void words_put_bytes(Buffer *out, const void *bytes, size_t length);
void words_put_text(Buffer *out, const char *text);

/* Past the end, or after any value that is out of range, it yields zeros and remembers that. */
typedef struct WordReader {
    const char *at, *end;
    bool damaged;
} WordReader;

uint64_t words_take(WordReader *reader, uint64_t most);
size_t words_take_count(WordReader *reader); /* of things that are still to come */
double words_take_double(WordReader *reader);
double words_take_amount(WordReader *reader);
const char *words_take_bytes(WordReader *reader, size_t *length);
const char *words_take_text(WordReader *reader);

/* An amount is finite, and not negative. */
bool words_is_amount(double number);
