#include "daemon/cadence.h"

void cadence_start(Cadence *cadence, uint64_t now, uint64_t first, uint64_t interval)
{
    *cadence = (Cadence){ .interval = interval, .start = now, .length = first, .missed = cadence->missed };
}

uint64_t cadence_deadline(const Cadence *cadence, const Engine *engine)
{
    return cadence->start + cadence->length * (cadence->turn + 1) / engine_turns(engine);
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
    if (turns > 1)
        engine_next_turn(engine);
    return samples;
}
