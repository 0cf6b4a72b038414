#include "core/catalog/entry.h"

#include <inttypes.h>
#include <math.h>

#include "core/base/text.h"

static const cJSON *field(const Entry *entry, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(entry->json, key)
               ?: cJSON_GetObjectItemCaseSensitive(entry->standard, key);
}

const char *entry_text(const Entry *entry, const char *key)
{
    const char *text = cJSON_GetStringValue(field(entry, key));
    return text && *text ? text : NULL;
}

const char *entry_description(const Entry *entry)
{
    return entry_text(entry, "BriefDescription") ?: entry_text(entry, "PublicDescription");
}

double entry_number(const Entry *entry, const char *key)
{
    const char *text = entry_text(entry, key);
    return text ? strtod(text, NULL) : cJSON_GetNumberValue(field(entry, key));
}

int entry_pmu(const Entry *entry, Arena *arena, const char **pattern)
{
    static const char *const renamed[][2] = {
        { "CBO", "uncore_cbox" },   { "SBO", "uncore_sbox" },       { "QPI LL", "uncore_qpi" },
        { "UPI LL", "uncore_upi" }, { "iMPH-U", "uncore_arb" },     { "L3PMC", "amd_l3" },
        { "DFPMC", "amd_df" },      { "UMCPMC", "amd_umc" },        { "CPU-M-CF", "cpum_cf" },
        { "CPU-M-SF", "cpum_sf" },  { "PAI-CRYPTO", "pai_crypto" }, { "PAI-EXT", "pai_ext" },
    };
    static const char *const kept_prefixes[] = {
        "cpu_", "arm_", "ali_", "imx", "hisi_", "software", "uncore_"
    };
    const char *unit = entry_text(entry, "Unit");

    *pattern = NULL;
    if (!unit || text_equal_nocase(unit, "cpu") || text_equal(unit, "default_core"))
        return 0;
    for (size_t i = 0; i < ELEMENTS(renamed); i++)
        if (text_equal_nocase(unit, renamed[i][0])) {
            *pattern = renamed[i][1];
            return 0;
        }

    const char *prefix = "uncore_";
    for (size_t i = 0; i < ELEMENTS(kept_prefixes); i++)
        if (strncasecmp(unit, kept_prefixes[i], strlen(kept_prefixes[i])) == 0)
            prefix = "";
    *pattern = text_lower(arena_printf(arena, "%s%s", prefix, unit));
    return *pattern ? 0 : -ENOMEM;
}

/* Of a list such as "0xB7, 0xBB" this is the first. */
static uint64_t code_of(const Entry *entry, const char *key)
{
    const char *text = entry_text(entry, key);
    double number = cJSON_GetNumberValue(field(entry, key));

    if (text)
        return strtoull(text, NULL, strpbrk(text, "xX") ? 16 : 10);
    return number > 0 && number < 0x1p64 ? (uint64_t)number : 0;
}

static void print_term(Buffer *out, const char *separator, const char *name, uint64_t value)
{
    if (value < 10 || text_equal(name, "period"))
        buffer_printf(out, "%s%s=%" PRIu64, separator, name, value);
    else
        buffer_printf(out, "%s%s=%#" PRIx64, separator, name, value);
}

/* Intel's files give these fixed-counter events codes that the kernel does not schedule as such. */
static const char *fixed_counter_terms(const char *name)
{
    static const char *const events[][2] = {
        { "inst_retired.any", "event=0xc0,period=2000003" },
        { "inst_retired.any_p", "event=0xc0,period=2000003" },
        { "cpu_clk_unhalted.thread", "event=0x3c,period=2000003" },
        { "cpu_clk_unhalted.core", "event=0x3c,period=2000003" },
        { "cpu_clk_unhalted.thread_any", "event=0x3c,any=1,period=2000003" },
        { "cpu_clk_unhalted.ref", "event=0,period=2000003,umask=3" },
    };

    for (size_t i = 0; i < ELEMENTS(events); i++)
        if (text_equal_nocase(name, events[i][0]))
            return events[i][1];
    return NULL;
}

/* The value for a register that is not known gets a term that no PMU has, so that the event is refused. */
static void print_extra_register(Buffer *out, uint64_t msr, uint64_t value)
{
    switch (msr) {
    case 0:
        break;
    case 0x1a6 ... 0x1a7:
    case 0x3e0 ... 0x3e3:
        print_term(out, ",", "offcore_rsp", value);
        break;
    case 0x3f6:
        print_term(out, ",", "ldlat", value);
        break;
    case 0x3f7:
        print_term(out, ",", "frontend", value);
        break;
    default:
        buffer_printf(out, ",msr_%#" PRIx64 "=%#" PRIx64, msr, value);
    }
}

void entry_print_terms(const Entry *entry, Buffer *out)
{
    static const char *const optional[][2] = {
        { "AnyThread", "any" },           { "PortMask", "ch_mask" },      { "CounterMask", "cmask" },
        { "EdgeDetect", "edge" },         { "FCMask", "fc_mask" },        { "Invert", "inv" },
        { "SampleAfterValue", "period" }, { "UMask", "umask" },           { "NodeType", "type" },
        { "RdWrMask", "rdwrmask" },       { "EnAllCores", "enallcores" }, { "EnAllSlices", "enallslices" },
        { "SliceId", "sliceid" },         { "ThreadMask", "threadmask" }, { "Equal", "eq" },
    };
    const char *fixed = fixed_counter_terms(entry_text(entry, "EventName"));
    const Entry *encoding = entry->standard ? &(Entry){ .json = entry->standard } : entry;

    if (fixed) {
        buffer_add(out, fixed);
        return;
    }
    if (field(encoding, "ConfigCode"))
        print_term(out, "", "config", code_of(encoding, "ConfigCode"));
    else if (field(encoding, "EventidCode"))
        print_term(out, "", "eventid", code_of(encoding, "EventidCode"));
    else
        print_term(out, "", "event", code_of(encoding, "EventCode") | code_of(encoding, "ExtSel") << 8);

    for (size_t i = 0; i < ELEMENTS(optional); i++) {
        uint64_t value = code_of(encoding, optional[i][0]);

        if (text_equal(optional[i][0], "UMask"))
            value |= code_of(encoding, "UMaskExt") << 8;
        if (value != 0)
            print_term(out, ",", optional[i][1], value);
    }
    if (entry_text(encoding, "Filter"))
        buffer_printf(out, ",%s", entry_text(encoding, "Filter"));

    print_extra_register(out, code_of(encoding, "MSRIndex"), code_of(encoding, "MSRValue"));
}
