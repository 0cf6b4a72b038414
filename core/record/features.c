#include "core/record/features.h"

#include <ctype.h>
#include <stdio.h>

#include "core/base/text.h"

enum { COMPRESSION_ZSTD = 1 };

/* A length, and that many bytes of text padded with NULs. */
static const char *take_string(Bytes *bytes)
{
    uint32_t length = bytes_u32(bytes);
    const char *text = bytes_take(bytes, length);

    if (text && memchr(text, 0, length))
        return text;
    bytes->overrun = true;
    return "";
}

static void parse_cpuid(RecordedHost *host, Bytes *bytes)
{
    snprintf(host->cpuid, sizeof(host->cpuid), "%s", take_string(bytes));
    for (char *letter = host->cpuid; *letter; letter++)
        if (!isprint((unsigned char)*letter))
            *letter = '?';
}

static void parse_pmu_mappings(RecordedHost *host, Bytes *bytes)
{
    host->knows_pmus = true;
    for (uint32_t n = bytes_u32(bytes); n > 0 && !bytes->overrun; n--) {
        uint32_t type = bytes_u32(bytes);
        const char *name = take_string(bytes);

        if (text_equal(name, "ibs_op")) {
            host->has_ibs_op = true;
            host->ibs_op_type = type;
        } else if (text_equal(name, "ibs_fetch")) {
            host->has_ibs_fetch = true;
            host->ibs_fetch_type = type;
        }
    }
}

/* Each PMU's name follows its capabilities. */
static void parse_pmu_caps(RecordedHost *host, Bytes *bytes)
{
    for (uint32_t pmus = bytes_u32(bytes); pmus > 0 && !bytes->overrun; pmus--) {
        bool zen4 = false;

        for (uint32_t caps = bytes_u32(bytes); caps > 0 && !bytes->overrun; caps--) {
            const char *name = take_string(bytes), *value = take_string(bytes);
            zen4 |= text_equal(name, "zen4_ibs_extensions") && !text_equal(value, "0");
        }
        if (text_after(take_string(bytes), "ibs_"))
            host->zen4_extensions |= zen4;
    }
}

static int check_compression(Bytes *bytes, Error *error)
{
    bytes_u32(bytes); /* the version */
    uint32_t method = bytes_u32(bytes);

    if (method > COMPRESSION_ZSTD)
        return error_set(error, -ENOTSUP, "compression method %u is not supported, only zstd", method);
    return 0;
}

static const char *feature_name(uint64_t feature)
{
    switch (feature) {
    case FEATURE_CPUID:
        return "CPUID";
    case FEATURE_PMU_MAPPINGS:
        return "PMU_MAPPINGS";
    case FEATURE_DIR_FORMAT:
        return "DIR_FORMAT";
    case FEATURE_COMPRESSED:
        return "COMPRESSED";
    case FEATURE_PMU_CAPS:
        return "PMU_CAPS";
    default:
        return NULL;
    }
}

bool feature_is_wanted(uint64_t feature)
{
    return feature_name(feature) != NULL;
}

int feature_parse(RecordedHost *host, uint64_t feature, Bytes bytes, Error *error)
{
    RecordedHost parsed = *host;
    int r = 0;

    if (feature == FEATURE_CPUID)
        parse_cpuid(&parsed, &bytes);
    else if (feature == FEATURE_PMU_MAPPINGS)
        parse_pmu_mappings(&parsed, &bytes);
    else if (feature == FEATURE_PMU_CAPS)
        parse_pmu_caps(&parsed, &bytes);
    else if (feature == FEATURE_COMPRESSED)
        r = check_compression(&bytes, error);
    else if (feature == FEATURE_DIR_FORMAT)
        r = error_set(error, -ENOTSUP, "the directory form (perf record --threads) is not supported");

    if (r < 0)
        return r;
    if (bytes.overrun)
        return error_set(error, -EBADMSG, "the feature %s is malformed", feature_name(feature));
    *host = parsed;
    return 0;
}
