/*
 * A double stands for all the reals that round to it. That interval is scaled by a power of ten, exactly,
 * until it holds whole numbers; the one of those with the most zeros at its end has the shortest digits. 128
 * bits are enough for this from about 1e-11 up, and whatever is smaller or huge is left to printf().
 */
#include "core/base/number.h"

#include <math.h>
#include <stdio.h>

enum { MOST_DIGITS = 20 };

/* Writes backwards, and returns the first digit. */
static char *digits_before(char *end, uint64_t number)
{
    static const char pairs[] =
        "00010203040506070809101112131415161718192021222324252627282930313233343536373839"
        "40414243444546474849505152535455565758596061626364656667686970717273747576777879"
        "8081828384858687888990919293949596979899";

    for (; number >= 100; number /= 100)
        memcpy(end -= 2, pairs + number % 100 * 2, 2);
    memcpy(end - 2, pairs + number * 2, 2);
    return end - 1 - (number >= 10);
}

static char *format_integer(char *out, uint64_t number)
{
    char digits[2 * MOST_DIGITS] = "";
    const char *first = digits_before(digits + MOST_DIGITS, number);

    memcpy(out, first, MOST_DIGITS); /* a fixed size is copied without a call */
    return out + (digits + MOST_DIGITS - first);
}

static char *format_slowly(char *out, double number)
{
    int length = snprintf(out, NUMBER_ROOM, "%.15g", number);

    if (strtod(out, NULL) != number)
        length = snprintf(out, NUMBER_ROOM, "%.17g", number);
    return out + length;
}

#ifdef __SIZEOF_INT128__

#define SMALLEST_FRACTION 0x1p-36 /* its 17 digits need 5^27, the last power that fits in 64 bits */

typedef struct Decimal {
    uint64_t digits;
    int places; /* how many of them are behind the point */
} Decimal;

static uint64_t power_of_five(int exponent)
{
    static const uint32_t powers[] = { 1, 5, 25, 125, 625, 3125, 15625, 78125, 390625, 1953125 };
    uint64_t power = 1;

    for (; exponent > 9; exponent -= 9)
        power *= powers[9];
    return power * powers[exponent];
}

static Decimal shortest_decimal(double fraction)
{
    const uint64_t hidden_bit = UINT64_C(1) << 52;
    uint64_t bits;

    memcpy(&bits, &fraction, sizeof(bits));
    uint64_t mantissa = hidden_bit | (bits & (hidden_bit - 1));
    int exponent = (int)(bits >> 52) - 1023;

    /* 1233 / 4096 is log10(2), so this leaves 17 or 18 digits. The unit is a quarter of the mantissa's. */
    int places = 16 - ((exponent * 1233) >> 12), shift = 54 - exponent - places;
    unsigned __int128 quarter = power_of_five(places), exact = 4 * quarter * mantissa;

    /* Below a power of two the doubles are twice as dense. */
    uint64_t below = (uint64_t)((exact - (mantissa == hidden_bit ? quarter : 2 * quarter)) >> shift);
    uint64_t highest = (uint64_t)((exact + 2 * quarter - 1) >> shift);
    uint64_t doubled = (uint64_t)(exact >> (shift - 1));

    for (; highest / 10 > below / 10; places--) {
        highest /= 10;
        below /= 10;
        doubled /= 10;
    }
    uint64_t nearest = MAX((doubled + 1) / 2, below + 1);
    return (Decimal){ MIN(nearest, highest), places };
}

/* Laid out as by %g. */
static char *format_fraction(char *out, Decimal decimal)
{
    char text[MOST_DIGITS];
    const char *digits = digits_before(text + MOST_DIGITS, decimal.digits);
    int n = (int)(text + MOST_DIGITS - digits), whole = n - decimal.places;

    if (whole > 0) {
        out = mempcpy(out, digits, (size_t)whole);
        *out++ = '.';
        return mempcpy(out, digits + whole, (size_t)decimal.places);
    }
    if (whole > -4)
        return mempcpy(mempcpy(out, "0.000", (size_t)(2 - whole)), digits, (size_t)n);

    *out++ = digits[0];
    if (n > 1)
        *out++ = '.';
    out = mempcpy(out, digits + 1, (size_t)n - 1);
    out = (char *)mempcpy(out, "e-", 2) + 2;
    digits_before(out, (uint64_t)(1 - whole)); /* which pads to two digits */
    return out;
}

#endif

char *number_format(char *out, double number)
{
    double size = fabs(number);
    char *after_sign = out + (signbit(number) != 0);

    *out = '-';
    if (!isfinite(size) || size >= 0x1p63)
        return format_slowly(out, number);
    if (size == (double)(int64_t)size)
        return format_integer(after_sign, (uint64_t)(int64_t)size);
#ifdef __SIZEOF_INT128__
    if (size >= SMALLEST_FRACTION)
        return format_fraction(after_sign, shortest_decimal(size));
#endif
    return format_slowly(out, number);
}
