#include "core/host/pmu.h"

#include <ctype.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <math.h>

#include "core/base/duration.h"
#include "core/base/suggest.h"
#include "core/base/text.h"

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"

typedef struct Format {
    bool read;
    size_t word;
    uint64_t mask; /* 0 if the term lives in a word that we cannot set */
} Format;

/*
 * The length of the instance number at text: an optional _, then decimal digits, or three or more hex ones.
 */
static size_t instance_length(const char *text)
{
    size_t start = *text == '_', hex = strspn(text + start, HEX_DIGITS),
           decimal = strspn(text + start, DIGITS);

    if (hex >= 3 && !text[start + hex])
        return start + hex;
    return decimal > 0 ? start + decimal : 0;
}

static size_t family_length(const char *name)
{
    const char *last = strrchr(name, '_');
    bool numbered = last && strpbrk(last, DIGITS) && instance_length(last) == strlen(last);

    return numbered ? (size_t)(last - name) : strlen(name);
}

static int read_optional(Pmu *pmu, const char *attribute, const char **out)
{
    char text[128];

    if (sysfs_read_text(pmu->sysfs, text, sizeof(text), "%s/%s", pmu->path, attribute) < 0 || !text[0])
        return 0;
    *out = text;
    return arena_adopt(pmu->arena, out);
}

/* The kernel rotates groups once a tick, unless it is told otherwise. A tick takes 1 to 10 ms. */
static uint64_t read_rotation(const Pmu *pmu)
{
    enum { USUAL_MS = 4, LONGEST_MS = 100 };
    int64_t milliseconds =
        sysfs_read_number(pmu->sysfs, USUAL_MS, "%s/perf_event_mux_interval_ms", pmu->path);

    return (uint64_t)MIN(MAX(milliseconds, USUAL_MS), LONGEST_MS) * MILLISECOND;
}

static unsigned read_slots(const Pmu *pmu)
{
    int64_t slots = sysfs_read_number(pmu->sysfs, 0, "%s/caps/slots", pmu->path);

    return slots > 0 && slots <= INT_MAX ? (unsigned)slots : 0;
}

int pmu_read(Pmu **out, Arena *arena, Sysfs *sysfs, const char *name, const CpuSet *online)
{
    Pmu *pmu = arena_new(arena, Pmu, 1);
    if (!pmu)
        return -ENOMEM;
    pmu->arena = arena;
    pmu->sysfs = sysfs;
    pmu->name = arena_strdup(arena, name);
    pmu->path = arena_printf(arena, PMU_DIRECTORY "/%s", name);
    if (!pmu->name || !pmu->path)
        return -ENOMEM;

    int64_t type = sysfs_read_number(pmu->sysfs, -1, "%s/type", pmu->path);
    if (type < 0 || type > UINT32_MAX)
        return -ENODEV;
    pmu->type = (uint32_t)type;

    if (sysfs_read_cpus(pmu->sysfs, &pmu->cpus, "%s/cpus", pmu->path) == 0) {
        pmu->kind = PMU_CORE;
    } else if (text_equal(name, "cpu") || text_equal(name, "cpum_cf")) {
        pmu->kind = PMU_CORE;
        pmu->cpus = *online;
    } else if (sysfs_read_cpus(pmu->sysfs, &pmu->cpus, "%s/cpumask", pmu->path) == 0) {
        pmu->kind = PMU_UNCORE;
    } else {
        pmu->kind = PMU_FREE;
        pmu->cpus = *online;
    }
    cpu_set_intersect(&pmu->cpus, online);
    pmu->rotation = read_rotation(pmu);
    if (pmu->kind == PMU_CORE)
        pmu->slots = read_slots(pmu);

    pmu->family = pmu->kind == PMU_UNCORE ? arena_strndup(arena, name, family_length(name)) : pmu->name;
    if (!pmu->family || read_optional(pmu, "alias", &pmu->alias) < 0 ||
        read_optional(pmu, "identifier", &pmu->identifier) < 0)
        return -ENOMEM;
    *out = pmu;
    return 0;
}

/* Each comma-separated part of the pattern may be followed by an instance number. */
static bool name_matches(const char *name, const char *pattern)
{
    if (strpbrk(pattern, "*?["))
        return fnmatch(pattern, name, FNM_CASEFOLD) == 0;

    for (;;) {
        size_t length = strcspn(pattern, ",");
        if (length == 0 || strncasecmp(name, pattern, length) != 0)
            return false;
        name += length;
        pattern += length;

        /* cha_1 does not cover cha_12. */
        if (*name == '_' || !isdigit((unsigned char)pattern[-1]))
            name += instance_length(name);
        if (!*pattern++)
            return !*name;
        name += *name == '_';
    }
}

static bool any_name(const Pmu *pmu, const char *pattern, bool (*matches)(const char *, const char *))
{
    const char *names[] = { pmu->name, pmu->alias };

    for (size_t i = 0; i < ELEMENTS(names) && names[i]; i++) {
        const char *brief = text_after(names[i], "uncore_");
        if (matches(names[i], pattern) || (brief && matches(brief, pattern)))
            return true;
    }
    return false;
}

bool pmu_is_named(const Pmu *pmu, const char *pattern)
{
    return any_name(pmu, pattern, text_equal_nocase);
}

bool pmu_matches(const Pmu *pmu, const char *pattern)
{
    /* A hybrid model without its small cores has a plain "cpu"; on one with them, "cpu" is both. */
    if (text_equal(pmu->name, "cpu") && text_equal_nocase(pattern, "cpu_core"))
        return true;
    if (text_after(pmu->name, "cpu_") && text_equal_nocase(pattern, "cpu"))
        return true;
    return any_name(pmu, pattern, name_matches);
}

static size_t config_word(const char *name, size_t length)
{
    static const char *const words[PMU_CONFIGS] = { "config", "config1", "config2" };

    for (size_t i = 0; i < PMU_CONFIGS; i++)
        if (strlen(words[i]) == length && strncasecmp(words[i], name, length) == 0)
            return i;
    return NO_INDEX;
}

static int list_formats(Pmu *pmu)
{
    if (pmu->formats_read)
        return 0;
    if (sysfs_list(pmu->sysfs, pmu->arena, &pmu->format_names, "%s/format", pmu->path) == -ENOMEM)
        return -ENOMEM;
    FOR_EACH(name, pmu->format_names) {
        Format *format = arena_new(pmu->arena, Format, 1);
        if (!format || map_put(pmu->arena, &pmu->formats, *name, format) < 0)
            return -ENOMEM;
    }
    pmu->formats_read = true;
    return 0;
}

/* A format reads like "config:0-7,32-35", which is the syntax of a CPU list after the colon. */
static void read_format(const Pmu *pmu, const char *term, Format *format)
{
    char text[128] = "";
    CpuSet bits;

    FOR_EACH(name, pmu->format_names)
        if (text_equal_nocase(*name, term))
            sysfs_read_text(pmu->sysfs, text, sizeof(text), "%s/format/%s", pmu->path, *name);

    size_t colon = strcspn(text, ":");
    format->read = true;
    format->word = config_word(text, colon);
    if (format->word != NO_INDEX && text[colon] && cpu_set_parse(&bits, text + colon + 1) == 0 &&
        cpu_set_end(&bits) <= 64)
        format->mask = bits.words[0];
}

/* NULL if the PMU has no such term. The formats must have been listed. */
static const Format *find_format(const Pmu *pmu, const char *term)
{
    /* From Nova Lake on, the kernel has another name for the same field. */
    if (text_equal_nocase(term, "offcore_rsp") && !map_get(&pmu->formats, term))
        term = "offmodule_rsp";

    Format *format = map_get(&pmu->formats, term);
    if (format && !format->read)
        read_format(pmu, term, format);
    return format;
}

/* Only sampling PMUs use these words, and we cannot set them. */
static bool is_later_word(const char *term)
{
    return text_list_has("config3 config4", ' ', term);
}

int pmu_has_term(Pmu *pmu, const char *term)
{
    int r = list_formats(pmu);
    if (r < 0)
        return r;
    return config_word(term, strlen(term)) != NO_INDEX || is_later_word(term) || find_format(pmu, term);
}

bool pmu_term_is_set(Pmu *pmu, const uint64_t config[PMU_CONFIGS], const char *term)
{
    const Format *format = list_formats(pmu) == 0 ? find_format(pmu, term) : NULL;

    return format && format->mask != 0 && (config[format->word] & format->mask) != 0;
}

int pmu_set_term(Pmu *pmu, uint64_t config[PMU_CONFIGS], const char *term, uint64_t value, Error *error)
{
    size_t word = config_word(term, strlen(term));
    if (word != NO_INDEX) {
        config[word] = value;
        return 0;
    }
    if (is_later_word(term))
        return value == 0 ? 0 : error_set(error, -EOPNOTSUPP, "a %s other than 0 is not supported", term);

    int r = list_formats(pmu);
    if (r < 0)
        return r;
    const Format *format = find_format(pmu, term);
    if (!format) {
        Suggestion suggestion = { .wanted = term };
        FOR_EACH(name, pmu->format_names)
            suggestion_offer(&suggestion, *name);
        error_format(error, "PMU %s has no term '%s'", pmu->name, term);
        suggestion_append(&suggestion, error);
        return -ENOENT;
    }
    if (format->mask == 0)
        return error_set(error, -EOPNOTSUPP, "term '%s' of PMU %s has a format that is not supported", term,
                         pmu->name);

    uint64_t bits = 0, rest = value;
    for (uint64_t mask = format->mask; mask; mask &= mask - 1, rest >>= 1)
        if (rest & 1)
            bits |= mask & -mask;
    if (rest)
        return error_set(error, -ERANGE, "%s=%#" PRIx64 " does not fit the %d bits that PMU %s has for it",
                         term, value, __builtin_popcountll(format->mask), pmu->name);
    config[format->word] = (config[format->word] & ~format->mask) | bits;
    return 0;
}

static bool is_event_attribute(const char *name)
{
    return text_ends_with(name, ".scale") || text_ends_with(name, ".unit") ||
           text_ends_with(name, ".per-pkg") || text_ends_with(name, ".snapshot");
}

int pmu_list_events(Pmu *pmu, const Strings **names)
{
    if (!pmu->events_read) {
        Strings files = { 0 };
        if (sysfs_list(pmu->sysfs, pmu->arena, &files, "%s/events", pmu->path) == -ENOMEM)
            return -ENOMEM;
        FOR_EACH(file, files)
            if (!is_event_attribute(*file) && array_push(pmu->arena, &pmu->event_names, *file) < 0)
                return -ENOMEM;
        pmu->events_read = true;
    }
    *names = &pmu->event_names;
    return 0;
}

int pmu_find_event(Pmu *pmu, const char *name, char *terms, size_t size)
{
    const Strings *names;
    int r = pmu_list_events(pmu, &names);
    if (r < 0)
        return r;

    FOR_EACH(file, *names) {
        if (!text_equal_nocase(*file, name))
            continue;
        if (sysfs_exists(pmu->sysfs, "%s/events/%s.snapshot", pmu->path, *file))
            return -EOPNOTSUPP;
        return sysfs_read_text(pmu->sysfs, terms, size, "%s/events/%s", pmu->path, *file) < 0 ? -ENOENT : 0;
    }
    return -ENOENT;
}

static int read_event_file(const Pmu *pmu, const char *name, const char *suffix, char *text, size_t size)
{
    FOR_EACH(file, pmu->event_names)
        if (text_equal_nocase(*file, name))
            return sysfs_read_text(pmu->sysfs, text, size, "%s/events/%s.%s", pmu->path, *file, suffix);
    return -ENOENT;
}

double pmu_event_scale(const Pmu *pmu, const char *name)
{
    char text[64];
    double scale = read_event_file(pmu, name, "scale", text, sizeof(text)) == 0 ? strtod(text, NULL) : 1;

    return scale > 0 && isfinite(scale) ? scale : 1;
}

int pmu_event_unit(const Pmu *pmu, const char *name, char *unit, size_t size)
{
    return read_event_file(pmu, name, "unit", unit, size);
}
