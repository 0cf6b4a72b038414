#include "core/diagnose/verdict.h"

#include <math.h>

#include "core/base/text.h"

#define IDLE_CPUS 0.02
#define IDLE_HOST_CPUS 0.1 /* a host has its housekeeping */
#define MUCH_THROTTLED 0.1
#define MUCH_STOLEN 0.1
#define MUCH_WAITING 0.15
#define SMALL_CULPRIT 0.03

static double waiting_for_others(const DelayRow *row)
{
    double sum = 0;

    FOR_EACH(culprit, row->culprits)
        sum += culprit->waiting.recent;
    return sum;
}

Demand demand_of(const DelayRow *row, double running)
{
    double throttled = row->delays[DELAY_THROTTLED].recent, stolen = row->delays[DELAY_STOLEN].recent;
    double all_waiting = row->delays[DELAY_WAITING].recent;

    if (isnan(all_waiting))
        all_waiting = row->delays[DELAY_PRESSURE].recent;

    /* Several threads may wait behind one throttled CPU, so without culprits any quota may be to blame for
     * all. */
    double waiting = waiting_for_others(row);
    bool may_be_throttled =
        throttled > MUCH_THROTTLED * running || delay_has_gap(row->delays[DELAY_THROTTLED]);
    if (row->culprits.n == 0)
        waiting = may_be_throttled ? NAN : all_waiting;

    double whole = running + fmax(stolen, 0) + fmax(throttled, 0) + fmax(waiting, 0);
    double least_cpus = row->subject.kind == SUBJECT_PLACE ? IDLE_HOST_CPUS : IDLE_CPUS;
    return (Demand){
        .cpus = whole / row->duration,
        .is_idle = whole / row->duration < least_cpus && !delays_have_gap(row),
        .running = running / whole,
        .throttled = throttled / whole,
        .stolen = stolen / whole,
        .waiting = waiting / whole,
    };
}

bool demand_is_kept_waiting(const Demand *demand)
{
    return !demand->is_idle && demand->waiting >= MUCH_WAITING;
}

Diagnosis demand_diagnose(const Demand *demand)
{
    if (demand->is_idle)
        return DIAGNOSIS_IDLE;

    /* Long waits behind a neighbour must not make a quota that bites look small. */
    if (demand->throttled >= MUCH_THROTTLED * (demand->throttled + demand->running) && demand->throttled > 0)
        return DIAGNOSIS_THROTTLED;
    if (demand->stolen >= MUCH_STOLEN)
        return DIAGNOSIS_STOLEN;
    return demand_is_kept_waiting(demand) ? DIAGNOSIS_WAITING : DIAGNOSIS_UNKNOWN;
}

const char *diagnosis_name(Diagnosis diagnosis)
{
    static const char *const names[] = { "unknown", "idle", "throttled", "stolen", "waiting", "bottleneck" };
    return names[diagnosis];
}

double culprit_share(const DelayRow *row, const Culprit *culprit)
{
    return culprit->waiting.recent / waiting_for_others(row);
}

bool culprit_matters(const DelayRow *row, const Culprit *culprit)
{
    return culprit_share(row, culprit) >= SMALL_CULPRIT;
}

bool culprit_is_self(const DelayRow *row, const Culprit *culprit)
{
    return text_equal(culprit->name, OWN_THREADS) ||
           (row->subject.kind == SUBJECT_CGROUP && text_equal(culprit->name, row->subject.name));
}

void culprits_print(Buffer *out, const DelayRow *row)
{
    const char *separator = "";

    FOR_EACH(culprit, row->culprits) {
        const char *name = text_equal(culprit->name, OTHER_CULPRITS) ? "others" : culprit->name;

        if (!culprit_matters(row, culprit))
            continue;
        buffer_printf(out, "%s%s %.0f%%", separator, culprit_is_self(row, culprit) ? "its own threads" : name,
                      100 * culprit_share(row, culprit));
        separator = ", ";
    }
}
