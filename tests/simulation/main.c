/*
 * Drives the real planner and engine through random trouble on a virtual clock, and checks the rules for the
 * numbers after every step. Each seed is a story of its own, so a failure replays in a moment.
 */
#include <getopt.h>
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "tests/simulation/machine.h"
#include "tests/simulation/story.h"

enum { SAMPLES_PER_SEED = 1000 };

static uint64_t seed = 1;
static bool traces;

void fail(const char *format, ...)
{
    va_list arguments;

    fflush(stdout);
    fprintf(stderr, "FAILED at %" PRIu64 " ns: ", world.now);
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    fprintf(stderr, "\nReplay it: %s --seed %" PRIu64 " --samples %d --trace\n", program_invocation_name,
            seed, SAMPLES_PER_SEED);
    machine_remove();
    _exit(1);
}

void trace(const char *format, ...)
{
    va_list arguments;

    if (!traces)
        return;
    printf("%" PRIu64 " ", world.now);
    va_start(arguments, format);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
}

static bool parse_number(const char *text, uint64_t *out)
{
    char *end;

    errno = 0;
    *out = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end && errno == 0;
}

static bool parse_options(int argc, char **argv, uint64_t *samples)
{
    static const struct option options[] = { { "seed", required_argument, NULL, 's' },
                                             { "samples", required_argument, NULL, 'n' },
                                             { "trace", no_argument, NULL, 't' },
                                             { 0 } };

    for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;)
        if (option == 't')
            traces = true;
        else if (option == '?' || !parse_number(optarg, option == 's' ? &seed : samples))
            return false;
    return optind == argc && *samples > 0;
}

static void report(const Experience *had)
{
    printf("%" PRIu64 " samples, through %" PRIu64 " failed calls, %" PRIu64 " CPUs going offline, %" PRIu64
           " reloads, %" PRIu64 " splits, %" PRIu64 " pauses, %" PRIu64 " resets, %" PRIu64
           " restarts and %" PRIu64 " clock jumps\n",
           had->samples, had->faults, had->unplugs, had->reloads, had->splits, had->pauses, had->resets,
           had->restarts, had->jumps);
    printf("Every rule held: %" PRIu64 " counts and %" PRIu64 " gauges were exact, and %" PRIu64
           " gauges rightly absent\n",
           had->exact_counts, had->exact_gauges, had->absent_gauges);
}

int main(int argc, char **argv)
{
    Experience experience = { 0 };
    uint64_t samples = 1000000;

    if (!parse_options(argc, argv, &samples)) {
        fprintf(stderr, "Usage: %s [--seed FIRST] [--samples N] [--trace]\n", argv[0]);
        return 2;
    }
    machine_create();
    for (; experience.samples < samples; seed++)
        story_run(seed, MIN(samples - experience.samples, (uint64_t)SAMPLES_PER_SEED), &experience);
    machine_remove();
    report(&experience);
    return 0;
}
