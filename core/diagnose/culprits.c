/* Who is to blame for a cause. */
#include "core/diagnose/internal.h"

#define SMALL_CULPRIT 0.03

static bool is_same(const CulpritShare *a, const CulpritShare *b)
{
    /* A sleep that has no waker yet knows of the holder only that it is one of its own. */
    if (a->is_self && b->is_self)
        return !a->comm || !b->comm || text_equal(a->comm, b->comm);
    if (a->is_self || b->is_self || !text_equal(a->comm, b->comm))
        return false;

    /* It likewise knows its peer only by the address. */
    if (a->address && b->address && (!a->cgroup || !b->cgroup))
        return text_equal(a->address, b->address);
    return a->cgroup && text_equal(a->cgroup, b->cgroup);
}

static void add_culprit(Culprits *culprits, const CulpritShare *culprit)
{
    for (CulpritShare *known = culprits->items; known < culprits->items + culprits->n; known++) {
        if (!is_same(known, culprit))
            continue;

        known->seconds += culprit->seconds;
        known->share += culprit->share;
        if (!known->cgroup)
            known->cgroup = culprit->cgroup;
        return;
    }
    if (culprits->n < CULPRIT_LIMIT)
        culprits->items[culprits->n++] = *culprit;
}

static int compare_shares(const void *a, const void *b)
{
    const CulpritShare *first = a, *second = b;

    if (first->share == second->share)
        return 0;
    return first->share > second->share ? -1 : 1;
}

static Culprits keep_the_largest(Culprits culprits)
{
    qsort(culprits.items, culprits.n, sizeof(CulpritShare), compare_shares);
    while (culprits.n > 0 && !(culprits.items[culprits.n - 1].share >= SMALL_CULPRIT))
        culprits.n--;
    return culprits;
}

static CulpritShare culprit_of(const Part *part, const Subject *subject, Verdict cause)
{
    const char *who = part->key.labels[EVIDENCE_WHO], *what = part->key.labels[EVIDENCE_WHAT];
    CulpritShare culprit = { .cgroup = *who ? who : NULL,
                             .is_self = party_is_subject(who, subject),
                             .seconds = part->amount.recent };

    if (!*what || text_equal(what, OTHER_PARTS))
        return culprit;
    if (cause == VERDICT_PEER)
        culprit.address = what;
    if (cause == VERDICT_LOCK || cause == VERDICT_WAITING || cause == VERDICT_INTERRUPTS)
        culprit.comm = what;

    /* A task of the root cgroup that is named has little to do with the others there. */
    if (culprit.comm && cause != VERDICT_LOCK && subject->kind == SUBJECT_CGROUP)
        culprit.is_self = false;
    return culprit;
}

static bool is_to_blame(const Diagnosis *diagnosis, const Part *part, Verdict cause)
{
    const char *who = part->key.labels[EVIDENCE_WHO];

    if (!(part->amount.recent > 0))
        return false;
    if (cause == VERDICT_WAITING)
        return !serves_interrupts(part) || !diagnosis_has_cause(diagnosis, VERDICT_INTERRUPTS);
    if (cause == VERDICT_INTERRUPTS)
        return serves_interrupts(part);
    return !text_equal(who, OTHER_PARTS) && !text_equal(who, WHOLE_HOST);
}

static Culprits list_parts(const Diagnosis *diagnosis, const Evidence *evidence, const char *column,
                           Verdict cause)
{
    const ColumnValue *value = value_of(evidence, column);
    Culprits culprits = { 0 };

    FOR_EACH(part, value->breakdown) {
        CulpritShare culprit = culprit_of(part, &diagnosis->subject, cause);

        culprit.share = culprit.seconds / value->amount.recent;
        if (is_to_blame(diagnosis, part, cause))
            add_culprit(&culprits, &culprit);
    }
    return keep_the_largest(culprits);
}

/* A limit is not the doing of the subject's threads, even if it is on their own cgroup. */
static Culprits list_holders(const Diagnosis *diagnosis, const Evidence *evidence, const char *column,
                             Verdict cause)
{
    Culprits culprits = list_parts(diagnosis, evidence, column, cause);

    for (size_t i = 0; i < culprits.n; i++)
        culprits.items[i].is_self = false;
    return culprits;
}

static Culprits list_disk_users(const Diagnosis *diagnosis, const Evidence *evidence)
{
    Evidence host = evidence_of(evidence->table, &(Subject){ .kind = SUBJECT_PLACE });
    const Subject *subject = &diagnosis->subject;
    Culprits culprits = { 0 };
    double all = 0;

    FOR_EACH(part, value_of(&host, COLUMN_DISK_USE)->breakdown) {
        const char *user = part->key.labels[EVIDENCE_WHO];
        if (!(part->amount.recent > 0) || !text_equal(part->key.labels[EVIDENCE_WHAT], diagnosis->device.who))
            continue;

        bool is_self =
            party_is_subject(user, subject) || (subject->kind == SUBJECT_CGROUP && lies_below(user, subject));
        add_culprit(&culprits,
                    &(CulpritShare){ .cgroup = user, .is_self = is_self, .share = part->amount.recent });
        all += part->amount.recent;
    }
    for (size_t i = 0; i < culprits.n; i++) {
        culprits.items[i].share /= all;
        culprits.items[i].seconds = culprits.items[i].share * recent(evidence, COLUMN_DEVICE);
    }
    return keep_the_largest(culprits);
}

Culprits diagnosis_culprits(const Diagnosis *diagnosis, Verdict cause)
{
    Evidence evidence = evidence_of(&diagnosis->frame->columns, &diagnosis->subject);

    if (!diagnosis_has_cause(diagnosis, cause))
        return (Culprits){ 0 };
    switch (cause) {
    case VERDICT_WAITING:
    case VERDICT_INTERRUPTS:
        return list_parts(diagnosis, &evidence, COLUMN_DISPLACED, cause);
    case VERDICT_LOCK:
        return list_parts(diagnosis, &evidence, COLUMN_LOCK, cause);
    case VERDICT_PEER:
        return list_parts(diagnosis, &evidence, COLUMN_PEER, cause);
    case VERDICT_MEMORY:
        return list_holders(diagnosis, &evidence, COLUMN_MEMORY_LIMIT, cause);
    case VERDICT_DISK:
        if (diagnosis->io_limit.who)
            return list_holders(diagnosis, &evidence, COLUMN_IO_LIMIT, cause);
        return list_disk_users(diagnosis, &evidence);
    default: /* a quota has its holder in the diagnosis, and whoever ran meanwhile is not to blame */
        return (Culprits){ 0 };
    }
}
