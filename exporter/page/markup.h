/* Fills in the pieces of page.html. */
#pragma once

#include "core/base/buffer.h"
#include "core/base/number.h"

/* Each $ of the piece stands for the next text, escaped. A text may be NULL. */
void markup_add(Buffer *out, const char *piece, const char *const *texts, size_t n);

#define MARKUP(out, piece, ...)                                  \
    markup_add(out, piece, (const char *const[]){ __VA_ARGS__ }, \
               ELEMENTS(((const char *const[]){ __VA_ARGS__ })))
#define MARKUP_PLAIN(out, piece) markup_add(out, piece, NULL, 0)

/* About four significant digits, or a dash for NaN. */
NumberText markup_number(double number);
NumberText markup_fixed(double number, int decimals);
