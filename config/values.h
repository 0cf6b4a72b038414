/* The kinds of value that several keys have. */
#pragma once

#include "config/keys.h"
#include "core/base/duration.h"

#define LONGEST_DURATION (24 * HOUR)

typedef struct Scalar {
    char digits[32];
} Scalar;

/* A flag can only give text, so a number and its digits in quotes are the same everywhere. */
const char *scalar_text(Scalar *scalar, const cJSON *value);

/* Fails with "expected WHAT, not VALUE". */
int value_expected(KeyInput *input, const cJSON *value, const char *what);

/* The same where one number was wanted, so that a comma in it can only be a mistake. */
int number_expected(KeyInput *input, const cJSON *value, const char *what);

/* Null leaves *number as it is. */
int read_whole_number(KeyInput *input, const cJSON *value, uint64_t least, uint64_t most, uint64_t *number);

int read_duration(KeyInput *input, const cJSON *value, uint64_t *duration);

/* A key inside an object. A table of them ends in one without a name. */
typedef struct Member {
    const char *name;
    int (*read)(KeyInput *input, const cJSON *value);
    size_t offset; /* for a `read` that serves several members */
} Member;

int read_members(KeyInput *input, const cJSON *object, const Member *members);

/*
 * Hands over each text of a list, without the blanks around it. One text stands for a list of one. Only
 * WORDS_EVEN_EMPTY hands over an empty one.
 */
typedef enum Words { WORDS_AT_COMMAS, WORDS_WHOLE, WORDS_EVEN_EMPTY } Words;
typedef int WordHandler(KeyInput *input, const char *word);
int read_words(KeyInput *input, const cJSON *value, Words words, WordHandler *read);

int add_once(KeyInput *input, Strings *list, const char *word);
int add_event_list(KeyInput *input, Strings *list, const char *text);

cJSON *write_strings(const Strings *list);
