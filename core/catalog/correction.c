#include "core/catalog/correction.h"

#include "core/base/text.h"

static bool equal_but_for_blanks(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, " ");
        b += strspn(b, " ");
        if (*a != *b || !*a)
            return *a == *b;
    }
}

const Correction *correction_find(const Corrections *corrections, const Definition *definition)
{
    if (!definition->formula)
        return NULL;
    FOR_EACH(correction, *corrections)
        if (text_equal(correction->name, definition->name) &&
            equal_but_for_blanks(correction->original, definition->formula))
            return correction;
    return NULL;
}

void correction_apply(const Correction *correction, Definition *definition)
{
    definition->original = definition->formula;
    definition->why_corrected = correction->reason;
    definition->formula = correction->formula;
    if (correction->scale_unit)
        definition->scale_unit = correction->scale_unit;
}
