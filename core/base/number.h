/* Numbers as text, without the cost of printf(). Nothing here writes a terminator that can be relied on. */
#pragma once

#include "core/base/macro.h"

enum { NUMBER_ROOM = 32 };

/* Writes digits that read back as exactly this number into NUMBER_ROOM bytes, and returns their end. */
char *number_format(char *out, double number);

typedef struct NumberText {
    char text[NUMBER_ROOM + 1];
} NumberText;

/* The same digits, with a terminator. */
static inline NumberText number_text(double number)
{
    NumberText result;

    *number_format(result.text, number) = '\0';
    return result;
}
