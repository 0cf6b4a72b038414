/*
 * Sets all causes against the wall time.
 *
 * What to do with the time in which a subject sleeps depends on who ends that sleep. A service that waits for
 * requests is as slow as its requests are, however few there are; so its sleep is left out. A program that
 * sleeps of its own accord takes that much longer, and little would be gained by speeding up the rest.
 */
#include "core/diagnose/internal.h"

#define MATTERS 0.15          /* a share of the time that counts */
#define LEAST_SHARE 0.02      /* of all the wall time */
#define BUSY_WITHOUT_WALL 0.5 /* CPUs */

/* Code can seldom be made to take no time at all, whereas a delay can be removed. */
#define WEIGHT_OF_RUNNING 0.75

/* In a second. An idle runtime has a few. */
#define MANY_HANDOFFS 10

static void share_out_cpu_time(const Diagnosis *diagnosis, double on_cpu, double shares[N_VERDICTS])
{
    const Demand *demand = &diagnosis->demand;

    shares[VERDICT_THROTTLED] = on_cpu * or_zero(demand->throttled);
    shares[VERDICT_STOLEN] = on_cpu * or_zero(demand->stolen);
    shares[VERDICT_WAITING] = on_cpu * fmax(demand->waiting - demand->behind_interrupts, 0);
    shares[VERDICT_INTERRUPTS] = on_cpu * (or_zero(demand->interrupted) + or_zero(demand->behind_interrupts));
    shares[VERDICT_RUNNING] = on_cpu * fmax(demand->running - demand->interrupted, 0);
}

/* Returns the share in which it wanted a CPU. */
static double find_shares(Diagnosis *diagnosis, const Evidence *evidence)
{
    double *shares = diagnosis->wall.shares;
    double active = recent(evidence, COLUMN_WALL);

    /* Pressures overlap, and an instant stands for a little time on either side. */
    double all = fmax(evidence->row->duration, active);
    double on_cpu = recent_part(evidence, COLUMN_WALL, STATE_CPU) / all;

    share_out_cpu_time(diagnosis, on_cpu, shares);
    shares[VERDICT_DISK] = recent_part(evidence, COLUMN_WALL, STATE_DISK) / all;
    shares[VERDICT_MEMORY] = recent_part(evidence, COLUMN_WALL, STATE_MEMORY) / all;
    shares[VERDICT_LOCK] = recent_part(evidence, COLUMN_WALL, STATE_LOCK) / all;
    shares[VERDICT_PEER] = recent_part(evidence, COLUMN_WALL, STATE_PEER) / all;
    shares[VERDICT_IDLE] = 1 - active / all;
    return on_cpu;
}

/* Whether others end a good part of its sleep. A sleep that is still going on may have no waker yet. */
static bool waits_for_requests(const Diagnosis *diagnosis, const Evidence *evidence)
{
    double seconds = 0;

    FOR_EACH(part, value_of(evidence, COLUMN_SLEEP)->breakdown) {
        const char *waker = part->key.labels[EVIDENCE_WHO];

        if (*waker && !text_equal(waker, OTHER_PARTS) && !party_is_subject(waker, &diagnosis->subject))
            seconds += or_zero(part->amount.recent);
    }
    return seconds > 0 && seconds >= diagnosis->wall.shares[VERDICT_IDLE] * evidence->row->duration / 4;
}

static bool waits_behind_itself(const Diagnosis *diagnosis, const Evidence *evidence)
{
    const Subject *subject = &diagnosis->subject;
    const char *own = party_of_subject(subject);

    return subject->kind == SUBJECT_PLACE ||
           recent_part(evidence, COLUMN_DISPLACED, own) > recent(evidence, COLUMN_DISPLACED) / 2;
}

/* Such a limit is a rate. Whatever the subject saved on the CPUs, it would wait that much longer for it. */
static bool is_paced_by_an_io_limit(const Diagnosis *diagnosis, const Evidence *evidence, double on_cpu)
{
    const char *holder = findings_find_io_limit(evidence).who;

    /* A saturated thread does not wait for the disk, and so has a pace of its own. */
    return holder && !lies_below(holder, &diagnosis->subject) &&
           diagnosis->wall.shares[VERDICT_DISK] > on_cpu && !(recent(evidence, COLUMN_SATURATED) > 0);
}

static bool gains_from_a_cpu(const Gains *gains)
{
    for (Verdict cause = 0; cause < N_VERDICTS; cause++)
        if (verdict_is_cpu_delay(cause) && gains->by_cause[cause] > 0)
            return true;
    return false;
}

void wall_judge(Diagnosis *diagnosis, const Evidence *evidence, Gains *gains)
{
    WallTime *wall = &diagnosis->wall;

    if (isnan(recent(evidence, COLUMN_WALL))) {
        if (!gains_from_a_cpu(gains) && diagnosis->demand.cpus >= BUSY_WITHOUT_WALL)
            gains->by_cause[VERDICT_RUNNING] = WEIGHT_OF_RUNNING;
        return;
    }

    wall->is_known = true;
    double on_cpu = find_shares(diagnosis, evidence), active = 1 - wall->shares[VERDICT_IDLE];

    /* Without BPF nobody knows who ends a sleep. The host is there to serve. */
    bool serves = diagnosis->blind_spots.sleeps || diagnosis->subject.kind == SUBJECT_PLACE ||
                  waits_for_requests(diagnosis, evidence);
    double least = MATTERS * (serves ? active : 1);

    for (Verdict cause = 0; cause < N_VERDICTS; cause++)
        gains->by_cause[cause] *= on_cpu >= least ? on_cpu : 0;

    /* Threads that wake together have to queue on any number of CPUs. That is no lack of CPUs unless it
     * lasts. */
    if (!diagnosis->blind_spots.sleeps && waits_behind_itself(diagnosis, evidence) &&
        (wall->shares[VERDICT_WAITING] < MATTERS || is_paced_by_an_io_limit(diagnosis, evidence, on_cpu)))
        gains->by_cause[VERDICT_WAITING] = 0;

    if (!gains_from_a_cpu(gains) && on_cpu >= least)
        gains->by_cause[VERDICT_RUNNING] = WEIGHT_OF_RUNNING * wall->shares[VERDICT_RUNNING];

    /* Some thread of a host is always at a disk for a moment. */
    least = fmax(least, diagnosis->subject.kind == SUBJECT_PLACE ? MATTERS : LEAST_SHARE);
    for (Verdict cause = VERDICT_DISK; cause <= VERDICT_PEER; cause++)
        if (wall->shares[cause] >= least)
            gains->by_cause[cause] = wall->shares[cause];

    /* What a thread that thrashes does in the kernel is mostly to get its pages back. */
    if (gains->by_cause[VERDICT_MEMORY] > 0)
        gains->by_cause[VERDICT_RUNNING] *= 1 - or_zero(kernel_share_of(evidence));

    wall->is_mostly_asleep = !serves && active < 2 * MATTERS;
    wall->hands_over =
        wall->shares[VERDICT_IDLE] >= 0.5 &&
        recent_part(evidence, COLUMN_ACTIVITY, ACTIVITY_HANDOFFS) >= MANY_HANDOFFS * evidence->row->duration;

    /* Such threads may be stuck, so a little work is not known to be all that a request takes. */
    if (wall->hands_over && on_cpu < MATTERS)
        gains->by_cause[VERDICT_RUNNING] = 0;

    /* If they are, most of its time goes to that, and shorter waits for a CPU would change little. */
    if (wall->hands_over && !serves)
        gains->by_cause[VERDICT_WAITING] = 0;
}

double diagnosis_delayed_share(const Diagnosis *diagnosis)
{
    const Demand *demand = &diagnosis->demand;
    double share = 0;

    if (!diagnosis->wall.is_known)
        return fmax(fmin(demand->cpus, 1) * (1 - demand->running), 0);
    for (Verdict cause = 0; cause < N_VERDICTS; cause++)
        if (verdict_is_delay(cause))
            share += diagnosis->wall.shares[cause];
    return share;
}
