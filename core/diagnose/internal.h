/* What the files of diagnose() share. */
#pragma once

#include "core/base/text.h"
#include "core/diagnose/diagnose.h"
#include "core/frame/account_columns.h"
#include "core/frame/cpu_columns.h"

/* One subject's columns. */
typedef struct Evidence {
    const ColumnTable *table;
    const ColumnRow *row; /* or NULL */
} Evidence;

static inline Evidence evidence_of(const ColumnTable *table, const Subject *subject)
{
    return (Evidence){ .table = table, .row = column_table_find(table, subject) };
}

static inline const ColumnValue *value_of(const Evidence *evidence, const char *column)
{
    return column_table_value(evidence->table, evidence->row, column);
}

static inline double recent(const Evidence *evidence, const char *column)
{
    return value_of(evidence, column)->amount.recent;
}

static inline bool has_gap(const Evidence *evidence, const char *column)
{
    return value_of(evidence, column)->amount.has_gap;
}

static inline bool is_measured(const Evidence *evidence, const char *column)
{
    return !isnan(recent(evidence, column)) || has_gap(evidence, column);
}

static inline double or_zero(double time)
{
    return isnan(time) ? 0 : time;
}

/* Of the parts that have this first label. */
static inline double recent_part(const Evidence *evidence, const char *column, const char *label)
{
    double sum = 0;

    FOR_EACH(part, value_of(evidence, column)->breakdown)
        if (text_equal(part->key.labels[0], label))
            sum += or_zero(part->amount.recent);
    return sum;
}

/* Of its own work; NaN if that is not known. */
static inline double kernel_share_of(const Evidence *evidence)
{
    double kernel = recent_part(evidence, COLUMN_THREAD, STATE_KERNEL);
    double all = kernel + recent_part(evidence, COLUMN_THREAD, STATE_USER);

    return all > 0 ? kernel / all : NAN;
}

/* Whether that cgroup is only a part of the subject. */
static inline bool lies_below(const char *path, const Subject *subject)
{
    if (subject->kind != SUBJECT_CGROUP)
        return subject->kind == SUBJECT_PLACE;
    if (text_equal(subject->name, "/"))
        return !text_equal(path, "/");

    const char *rest = text_after(path, subject->name);
    return rest && *rest == '/';
}

/* For each cause, the share of the wall time that would be saved without it; or 0. */
typedef struct Gains {
    double by_cause[N_VERDICTS];
} Gains;

/* delays.c. Sets the demand and the blind spots, and for each large delay its gain as a share of the demand.
 */
void delays_judge(Diagnosis *diagnosis, const Evidence *evidence, Gains *gains);
Quota delays_find_quota(const Evidence *evidence);

/* The kernel's threads that do the work of interrupts. */
bool serves_interrupts(const Part *displaced);

/* wall.c. Where the wall time is known, it sets that, scales the gains to it, and adds those of other causes.
 */
void wall_judge(Diagnosis *diagnosis, const Evidence *evidence, Gains *gains);

/* findings.c. What the causes that were found are about. */
void findings_collect(Diagnosis *diagnosis, const Evidence *evidence);
Finding findings_find_io_limit(const Evidence *evidence);
