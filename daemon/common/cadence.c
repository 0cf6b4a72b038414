#include "daemon/common/cadence.h"

void cadence_start(Cadence *cadence, uint64_t now, uint64_t first, uint64_t interval)
{
    *cadence = (Cadence){
        .interval = interval, .start = now, .length = first, .turn_began = now, .missed = cadence->missed
    };
}

uint64_t cadence_deadline(const Cadence *cadence, const Engine *engine)
{
    unsigned turns = engine_turns(engine);
    uint64_t on_grid = cadence->start + cadence->length * (cadence->turn + 1) / turns;

    /* Turns that are overdue are not rushed, or a moment's count would be scaled up to the whole stall. */
    return turns > 1 ? MAX(on_grid, cadence->turn_began + cadence->length / turns / 2) : on_grid;
}

bool cadence_act(Cadence *cadence, Engine *engine, uint64_t now)
{
    unsigned turns = engine_turns(engine);
    bool samples = ++cadence->turn >= turns;

    if (samples) {
        uint64_t due = cadence->start + cadence->length;
        uint64_t skipped = now > due ? (now - due) / cadence->interval : 0;

        engine_sample(engine);
        cadence->missed += skipped;
        cadence->start = due + skipped * cadence->interval;
        cadence->length = cadence->interval;
        cadence->turn = 0;
    }
    cadence->turn_began = now;
    if (turns > 1)
        engine_next_turn(engine);
    return samples;
}
