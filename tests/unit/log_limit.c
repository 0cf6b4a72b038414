#include "daemon/common/log_limit.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <syslog.h>

static LogLimit limit;

static int64_t repeat(const char *message, uint64_t now)
{
    return log_limit_repeat(&limit, LOG_WARNING, message, now);
}

Test(log_limit, an_error_is_logged_once_and_then_counted)
{
    cr_assert_eq(repeat("it fails", SECOND), 0);
    for (uint64_t i = 1; i <= 1000; i++)
        cr_assert_eq(repeat("it fails", SECOND + i * SECOND), -1);
    cr_expect_eq(repeat("it fails", SECOND + LOG_REPEAT_PERIOD), 1000);
    cr_expect_eq(repeat("it fails", 2 * SECOND + LOG_REPEAT_PERIOD), -1);
}

Test(log_limit, errors_that_alternate_are_counted_apart)
{
    cr_assert_eq(repeat("one", SECOND), 0);
    cr_assert_eq(repeat("other", SECOND), 0);
    cr_assert_eq(repeat("one", SECOND), -1);
    cr_assert_eq(repeat("other", SECOND), -1);
    cr_assert_eq(repeat("one", SECOND), -1);
    cr_expect_eq(repeat("one", SECOND + LOG_REPEAT_PERIOD), 2);
    cr_expect_eq(repeat("other", SECOND + LOG_REPEAT_PERIOD), 1);
}

Test(log_limit, a_stream_of_new_errors_does_not_push_out_one_that_repeats)
{
    char message[32];

    cr_assert_eq(repeat("it fails", SECOND), 0);
    for (unsigned i = 1; i <= 10 * LOG_REPEATS; i++) {
        snprintf(message, sizeof(message), "error %u", i);
        cr_assert_eq(repeat(message, SECOND + i), 0);
        cr_assert_eq(repeat("it fails", SECOND + i), -1);
    }
}

Test(log_limit, each_place_gets_a_burst_and_then_tells_what_it_dropped)
{
    static const char noisy[] = "noisy", quiet[] = "quiet", format[] = "%s";

    for (int i = 0; i < LOG_BURST + 7; i++)
        cr_assert_eq(log_limit_rate(&limit, noisy, format, SECOND), i < LOG_BURST ? 0 : -1);
    cr_expect_eq(log_limit_rate(&limit, quiet, format, SECOND), 0);
    cr_expect_eq(log_limit_rate(&limit, noisy, format, LOG_BURST_PERIOD), -1);
    cr_expect_eq(log_limit_rate(&limit, noisy, format, SECOND + LOG_BURST_PERIOD), 8);
    cr_expect_eq(log_limit_rate(&limit, noisy, format, SECOND + LOG_BURST_PERIOD), 0);
}

Test(log_limit, more_places_than_there_is_room_for_are_still_limited)
{
    static const char formats[4 * LOG_SITES] = "";
    int logged = 0;

    for (size_t i = 0; i < sizeof(formats); i++)
        logged += log_limit_rate(&limit, "f", &formats[i], SECOND) >= 0;
    cr_expect_eq(logged, LOG_SITES - 1 + LOG_BURST);
}
