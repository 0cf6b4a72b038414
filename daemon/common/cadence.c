#include "daemon/common/cadence.h"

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
