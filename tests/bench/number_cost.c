/* Prints the nanoseconds for a number with number_format(), and then with printf(). A page has much the same
 * numbers. */
#include <stdio.h>

#include "core/base/duration.h"
#include "core/base/number.h"

enum { N = 200000 };

static double number_at(int i)
{
    return i % 3 == 0 ? 1234567.0 * i : i / 7919.0;
}

int main(void)
{
    char text[NUMBER_ROOM];
    volatile char last;

    uint64_t start = monotonic_now();
    for (int i = 0; i < N; i++)
        last = number_format(text, number_at(i))[-1];
    uint64_t middle = monotonic_now();
    for (int i = 0; i < N; i++)
        last = text[snprintf(text, sizeof(text), "%.17g", number_at(i)) - 1];
    printf("%.1f %.1f\n", (double)(middle - start) / N, (double)(monotonic_now() - middle) / N);
    return last == '\0';
}
