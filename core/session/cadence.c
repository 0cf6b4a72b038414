#include "core/session/cadence.h"

void cadence_start(Cadence *cadence, uint64_t now, uint64_t first, uint64_t interval, unsigned n_turns)
{
    assert(interval > 0 && n_turns > 0);
    *cadence = (Cadence){
        .interval = interval,
        .start = now,
        .length = first,
        .n_turns = n_turns,
        .turn_began = now,
        .missed = cadence->missed,
    };
}

uint64_t cadence_deadline(const Cadence *cadence)
{
    uint64_t on_grid = cadence->start + cadence->length * (cadence->turn + 1) / cadence->n_turns;

    if (cadence->n_turns == 1)
        return on_grid;

    /* Turns that are overdue are not rushed, or a moment's count would be scaled up to the whole stall. */
    return MAX(on_grid, cadence->turn_began + cadence->length / cadence->n_turns / 2);
}

bool cadence_advance(Cadence *cadence, uint64_t now)
{
    cadence->turn_began = now;
    if (++cadence->turn < cadence->n_turns)
        return false;

    uint64_t due = cadence->start + cadence->length;
    uint64_t skipped = now > due ? (now - due) / cadence->interval : 0;
    cadence->missed += skipped;
    cadence->start = due + skipped * cadence->interval;
    cadence->length = cadence->interval;
    cadence->turn = 0;
    return true;
}

void cadence_restart(Cadence *cadence, uint64_t now, uint64_t first, uint64_t interval, unsigned n_turns)
{
    uint64_t due = cadence->start + cadence->length;

    assert(cadence->interval > 0);
    if (n_turns > 1 && n_turns == cadence->n_turns && interval == cadence->interval)
        return;
    if (now > due)
        cadence->missed += (now - due) / cadence->interval;

    /* Each turn needs some time. */
    uint64_t least = n_turns > 1 ? first / 2 : 0;
    cadence_start(cadence, now, MIN(first, MAX(due - MIN(due, now), least)), interval, n_turns);
}

void cadence_leave_room(Cadence *cadence, uint64_t began, uint64_t ended)
{
    uint64_t taken = ended - began, free_until = ended + taken / 2, due = cadence->start + cadence->length;

    if (taken < cadence->interval / 2 || free_until <= due)
        return;

    uint64_t skipped = howmany(free_until - due, cadence->interval);
    cadence->missed += skipped;
    cadence->start += skipped * cadence->interval;
}
