#include "core/catalog/unit.h"

#include <math.h>

#include "core/base/text.h"

/* The catalog's KB is 1024 bytes: its factors for it are 1/1024. Its MB is a million. */
static const struct {
    const char *name;
    double size;
} byte_units[] = {
    { "B", 1 },    { "Bytes", 1 },    { "bytes", 1 }, { "kB", 1e3 },     { "KB", 0x1p10 }, { "KiB", 0x1p10 },
    { "MB", 1e6 }, { "MiB", 0x1p20 }, { "GB", 1e9 },  { "GiB", 0x1p30 }, { "TB", 1e12 },   { "TiB", 0x1p40 },
};

static const struct {
    const char *name, *base;
    double size;
} other_units[] = {
    { "Hz", "hertz", 1 },      { "kHz", "hertz", 1e3 },   { "MHz", "hertz", 1e6 },
    { "GHz", "hertz", 1e9 },   { "ns", "seconds", 1e-9 }, { "us", "seconds", 1e-6 },
    { "ms", "seconds", 1e-3 }, { "s", "seconds", 1 },     { "seconds", "seconds", 1 },
};

static void find_base(Unit *unit)
{
    if (unit->text[0] == '%' || strncasecmp(unit->text, "percent", strlen("percent")) == 0) {
        unit->base = "ratio";
        unit->base_scale /= 100;
        return;
    }
    for (size_t i = 0; i < ELEMENTS(byte_units); i++) {
        const char *rest = text_after(unit->text, byte_units[i].name);
        if (rest && (!*rest || text_equal(rest, "/s") || text_equal(rest, "/sec"))) {
            unit->base = *rest ? "bytes_per_second" : "bytes";
            unit->base_scale *= byte_units[i].size;
            return;
        }
    }

    /* Case is ignored, so "mhz" is megahertz. Only the exact spelling "mHz" is not. */
    bool is_millihertz = text_equal(unit->text, "mHz");
    for (size_t i = 0; i < ELEMENTS(other_units); i++)
        if (text_equal_nocase(unit->text, other_units[i].name)) {
            unit->base = other_units[i].base;
            unit->base_scale *= is_millihertz ? 1e-3 : other_units[i].size;
        }
}

int unit_parse(Unit *unit, const char *scale_unit)
{
    *unit = (Unit){ .scale = 1, .text = "", .base_scale = 1 };
    if (!scale_unit || !*scale_unit)
        return 0;

    char *end;
    double scale = strtod(scale_unit, &end);
    if (end == scale_unit || !isfinite(scale) || *end == ',')
        return -EINVAL;
    *unit = (Unit){ .scale = scale, .text = end + strspn(end, " "), .base_scale = scale };
    find_base(unit);
    return 0;
}
