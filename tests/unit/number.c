#include "core/base/number.h"

#include <criterion/criterion.h>
#include <float.h>
#include <math.h>
#include <stdio.h>

static const char *text_of(double number)
{
    static char text[NUMBER_ROOM];

    *number_format(text, number) = '\0';
    return text;
}

static uint64_t random_bits(uint64_t *state)
{
    *state ^= *state << 13;
    *state ^= *state >> 7;
    *state ^= *state << 17;
    return *state;
}

/* Criterion's assertions are too slow to pass millions of times. */
static void check_round_trip(double number)
{
    if (strtod(text_of(number), NULL) != number)
        cr_assert_fail("%a was written as %s", number, text_of(number));
}

static void check_around(double number)
{
    check_round_trip(number);
    check_round_trip(-number);
    check_round_trip(nextafter(number, 0));
    check_round_trip(nextafter(number, INFINITY));
}

Test(number, familiar_numbers_look_familiar)
{
    static const char *const texts[] = {
        "0",       "-0",     "7",     "10",       "-42",    "0.1",   "-0.5", "100.25", "0.30000000000000004",
        "0.00012", "0.0001", "1e-05", "1.25e-10", "1e-300", "1e+20", "inf",  "nan",    "9007199254740992",
    };

    for (size_t i = 0; i < ELEMENTS(texts); i++)
        cr_expect_str_eq(text_of(strtod(texts[i], NULL)), texts[i]);
}

Test(number, edges_read_back)
{
    for (int exponent = -1074; exponent <= 1023; exponent++)
        check_around(ldexp(1, exponent));
    for (int exponent = -323; exponent <= 308; exponent++)
        check_around(pow(10, exponent));
    check_around(DBL_MAX);
}

Test(number, random_numbers_read_back)
{
    uint64_t state = 1;

    for (int i = 0; i < 2000000; i++) {
        double mantissa = (double)(random_bits(&state) >> 11);
        check_round_trip(ldexp(mantissa, (int)(random_bits(&state) % 104) - 91));
    }
}

Test(number, short_decimals_stay_short)
{
    uint64_t state = 2;
    char expected[NUMBER_ROOM];

    for (int i = 0; i < 200000; i++) {
        double digits = (double)(random_bits(&state) % 1000000000000000 >> i % 50);
        snprintf(expected, sizeof(expected), "%.15g", digits / pow(10, i % 23));
        if (strcmp(text_of(strtod(expected, NULL)), expected) != 0)
            cr_assert_fail("%s was written as %s", expected, text_of(strtod(expected, NULL)));
    }
}
