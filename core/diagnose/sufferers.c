/* Which cgroups the host's answer names. */
#include "core/diagnose/internal.h"

#define LEAST_SUFFERING 0.05 /* of the wall time */

/* Without the wall time by cause, all delays stand for it. */
static double share_of_verdict(const Diagnosis *diagnosis)
{
    return diagnosis->wall.is_known ? diagnosis->wall.shares[diagnosis->verdict]
                                    : diagnosis_delayed_share(diagnosis);
}

/* 0 unless its verdict is a delay. */
static double suffering_of(const Frame *frame, const Subject *subject)
{
    if (subject->kind != SUBJECT_CGROUP || subject->removed)
        return 0;

    Diagnosis diagnosis = diagnose_with_topdown(frame, subject, &(Topdown){ 0 });
    return verdict_is_delay(diagnosis.verdict) ? share_of_verdict(&diagnosis) : 0;
}

static void insert(Sufferers *sufferers, const Subject *subject, double share)
{
    if (sufferers->n == SUFFERER_LIMIT && sufferers->items[SUFFERER_LIMIT - 1].share >= share)
        return;
    sufferers->n = MIN(sufferers->n + 1, (size_t)SUFFERER_LIMIT);

    size_t at = sufferers->n - 1;
    for (; at > 0 && sufferers->items[at - 1].share < share; at--)
        sufferers->items[at] = sufferers->items[at - 1];
    sufferers->items[at].subject = subject;
    sufferers->items[at].share = share;
}

/* The rows are sorted by path. So its descendants follow it, among others whose paths begin the same. */
static bool repeats_a_descendant(const Frame *frame, const ColumnRow *row, double share)
{
    const ColumnRow *end = frame->columns.rows.items + frame->columns.rows.n;

    for (const ColumnRow *next = row + 1; next < end && next->subject.kind == SUBJECT_CGROUP; next++) {
        if (!text_after(next->subject.name, row->subject.name))
            return false;
        if (lies_below(next->subject.name, &row->subject) &&
            suffering_of(frame, &next->subject) >= fmax(share / 2, LEAST_SUFFERING))
            return true;
    }
    return false;
}

Sufferers frame_find_sufferers(const Frame *frame)
{
    Sufferers sufferers = { 0 };

    FOR_EACH(row, frame->columns.rows) {
        double share = suffering_of(frame, &row->subject);

        if (share >= LEAST_SUFFERING && !repeats_a_descendant(frame, row, share))
            insert(&sufferers, &row->subject, share);
    }
    return sufferers;
}
