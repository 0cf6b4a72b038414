#include "core/host/identity.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/base/text.h"
#include "core/host/pattern.h"

#define MIDR_VARIANT UINT64_C(0xf00000)
#define MIDR_REVISION UINT64_C(0xf)
#define HIGHEST_TSC_HERTZ 1e12

/* The start of a procfs file of "key : value" lines, which is enough to describe the first CPU. */
typedef struct Page {
    char text[16384];
} Page;

typedef struct Field {
    char text[128];
} Field;

static void page_read(Page *page, Sysfs *sysfs, const char *name)
{
    /* Reading all of /proc/cpuinfo would interrupt every CPU for its frequency. */
    sysfs_read_text(sysfs, page->text, sizeof(page->text), "/proc/%s", name);
}

/* The rest of the first line that has this key; empty if none has. */
static const char *page_find(const Page *page, const char *key)
{
    for (const char *line = page->text; *line; line += strspn(line, "\n")) {
        const char *rest = text_after(line, key);
        if (rest && rest[strspn(rest, " \t")] == ':')
            return rest + strspn(rest, " \t:");
        line = strchrnul(line, '\n');
    }
    return "";
}

static Field page_field(const Page *page, const char *key)
{
    const char *value = page_find(page, key);
    Field field;

    /* s390 pads its values with blanks. */
    size_t length = strcspn(value, "\n");
    while (length > 0 && value[length - 1] == ' ')
        length--;
    snprintf(field.text, sizeof(field.text), "%.*s", (int)length, value);
    return field;
}

static unsigned long page_number(const Page *page, const char *key)
{
    return strtoul(page_find(page, key), NULL, 10);
}

static void read_x86(CpuIdentity *identity, const Page *cpuinfo, Sysfs *sysfs)
{
    Field vendor = page_field(cpuinfo, "vendor_id");

    snprintf(identity->id, sizeof(identity->id), "%.32s-%lu-%lX-%lX", vendor.text,
             page_number(cpuinfo, "cpu family"), page_number(cpuinfo, "model"),
             page_number(cpuinfo, "stepping"));
    identity->virtualized = strstr(page_find(cpuinfo, "flags"), " hypervisor");
    if (!text_equal(vendor.text, "GenuineIntel"))
        return;

    /* Few kernels publish the frequency, but all derive BogoMIPS from it. */
    identity->tsc_hertz =
        1e3 * (double)sysfs_read_number(sysfs, 0, "/sys/devices/system/cpu/cpu0/tsc_freq_khz");
    if (identity->tsc_hertz <= 0)
        identity->tsc_hertz = strtod(page_find(cpuinfo, "bogomips"), NULL) * 1e6 / 2;
    if (!(identity->tsc_hertz > 0 && identity->tsc_hertz < HIGHEST_TSC_HERTZ))
        identity->tsc_hertz = 0;
}

/* The line ends like "(pvr 004e 1202)". */
static void read_powerpc(CpuIdentity *identity, const char *pvr)
{
    char *revision;
    unsigned long version = strtoul(pvr + strlen("(pvr "), &revision, 16);

    snprintf(identity->id, sizeof(identity->id), "0x%04lx%04lx", version, strtoul(revision, NULL, 16));
}

/*
 * Spells "IBM,3931,704,A01,3.7,002f": maker, type, capacity, model, counter facility version, authorization.
 */
static void read_s390(CpuIdentity *identity, Sysfs *sysfs)
{
    char capacity[16] = "", model[16] = "", version[16] = "", authorization[16] = "";
    Page sysinfo, levels;

    page_read(&sysinfo, sysfs, "sysinfo");
    page_read(&levels, sysfs, "service_levels");
    sscanf(page_find(&sysinfo, "Model"), "%15s %15s", capacity, model);
    sscanf(page_find(&levels, "CPU-MF"), "Counter facility: version=%15s authorization=%15s", version,
           authorization);
    snprintf(identity->id, sizeof(identity->id), "%.16s,%.16s,%s,%s,%s,%s",
             page_field(&sysinfo, "Manufacturer").text, page_field(&sysinfo, "Type").text, capacity, model,
             version, authorization);
}

void cpu_identity_read(CpuIdentity *identity, Sysfs *sysfs, int first_cpu, const char *override)
{
    Page cpuinfo;

    *identity = (CpuIdentity){ 0 };
    page_read(&cpuinfo, sysfs, "cpuinfo");
    snprintf(identity->model_name, sizeof(identity->model_name), "%s",
             page_field(&cpuinfo, "model name").text);

    const char *pvr = strstr(page_find(&cpuinfo, "revision"), "(pvr ");
    if (*page_find(&cpuinfo, "cpu family"))
        read_x86(identity, &cpuinfo, sysfs);
    else if (text_after(page_find(&cpuinfo, "vendor_id"), "IBM/S390"))
        read_s390(identity, sysfs);
    else if (*page_find(&cpuinfo, "mvendorid"))
        snprintf(identity->id, sizeof(identity->id), "%.32s-%.32s-%.32s",
                 page_field(&cpuinfo, "mvendorid").text, page_field(&cpuinfo, "marchid").text,
                 page_field(&cpuinfo, "mimpid").text);
    else if (pvr)
        read_powerpc(identity, pvr);
    else
        sysfs_read_text(sysfs, identity->id, sizeof(identity->id),
                        "/sys/devices/system/cpu/cpu%d/regs/identification/midr_el1", first_cpu);

    if (override && *override)
        snprintf(identity->id, sizeof(identity->id), "%s", override);
}

static size_t count_hyphens(const char *text)
{
    size_t n = 0;
    for (bool in_brackets = false; *text; text++) {
        in_brackets = *text == '[' || (in_brackets && *text != ']');
        n += *text == '-' && !in_brackets;
    }
    return n;
}

int cpu_id_match(const char *id, const char *pattern)
{
    const uint64_t release = MIDR_VARIANT | MIDR_REVISION;
    uint64_t midr, wanted;

    if (text_after(id, "0x") && text_to_u64(id, &midr) == 0 && text_to_u64(pattern, &wanted) == 0)
        return (midr & ~release) == (wanted & ~release) && (midr & release) >= (wanted & release);

    /* An x86 id ends in the stepping, which counts only for a pattern that has one. Of several alternatives,
     * some may not. */
    if (count_hyphens(id) != 3)
        return pattern_match(id, pattern);
    char model[sizeof(((CpuIdentity *)NULL)->id)];
    snprintf(model, sizeof(model), "%.*s", (int)(strrchr(id, '-') - id), id);
    return pattern_match(model, pattern) ?: count_hyphens(pattern) >= 3 ? pattern_match(id, pattern) : 0;
}
