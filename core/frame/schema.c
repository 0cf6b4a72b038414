#include "core/frame/schema.h"

#include "core/base/text.h"

const Schema *schema_ref(const Schema *schema)
{
    ((Schema *)schema)->references++;
    return schema;
}

void schema_unref(const Schema *schema)
{
    Schema *counted = (Schema *)schema;

    if (!counted || --counted->references > 0)
        return;
    arena_done(&counted->arena);
    free(counted);
}

size_t metrics_count_variants(const Metrics *metrics, const Metric *first)
{
    size_t n = 1, left = metrics->n - (size_t)(first - metrics->items);

    while (n < left && !first[n].hidden && text_equal_nocase(first[n].name, first->name))
        n++;
    return n;
}
