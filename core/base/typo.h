/* What keyboards, word processors and web pages put into text that was meant for a program. */
#pragma once

#include "core/base/macro.h"

#define TYPO_DECIMAL_COMMA "a decimal is written with a point, not a comma, and thousands have no separator"
#define TYPO_CURLY_QUOTE "this is a curly quote; expected a straight double quote"

/* The first comma that stands between two digits, or NULL. */
const char *typo_find_decimal_comma(const char *text);

/* The length of the curly quote at text, or 0 if there is none. */
size_t typo_quote_length(const char *text);

/* What is wrong with the character at text, if it only looks like ASCII or like nothing; otherwise NULL. */
const char *typo_explain(const char *text);

/* Makes no-break spaces plain, drops zero-width ones, and trims the text. Works in place. */
char *typo_tidy(char *text);
