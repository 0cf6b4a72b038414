#include "core/frame/column.h"

#include <math.h>

#include "core/base/text.h"

static int compare_with_row(const void *subject, const void *row)
{
    return subject_compare(subject, &((const ColumnRow *)row)->subject);
}

const ColumnRow *column_table_find(const ColumnTable *table, const Subject *subject)
{
    if (table->rows.n == 0)
        return NULL;
    return bsearch(subject, table->rows.items, table->rows.n, sizeof(ColumnRow), compare_with_row);
}

const ColumnValue *column_table_value(const ColumnTable *table, const ColumnRow *row, const char *name)
{
    static const ColumnValue unknown = { .amount = { .total = NAN, .recent = NAN } };

    for (size_t i = 0; row && i < table->columns.n; i++)
        if (text_equal(table->columns.items[i].name, name))
            return &row->values[i];
    return &unknown;
}

bool column_name_is_reserved(const char *name)
{
    return text_list_has(
        "cgroup unit pod_uid container_id nested removed partly_measured cpu cpus coverage values "
        "columns verdict waits_for delays events observed",
        ' ', name);
}
