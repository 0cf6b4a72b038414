/*
 * Finds the raw events that a capture has to try, so that its model holds for any catalog.
 *
 * Drivers constrain events by their code, so one event stands for each code. Intel's core driver also
 * singles out some unit masks of a few codes, for certain counters or for a register that config1 goes into.
 * All 65,536 pairs would take too long. So each code is tried with no unit mask and with each single bit, and
 * where one of those stands out, with the small combinations of bits too.
 */
#include <linux/perf_event.h>

#include "core/plan/pmu_model.h"

enum { N_CODES = 256, N_UMASKS = 256, UMASK_SHIFT = 8, SMALL_UMASKS = 0x20, ANY_THREAD = 1 << 21 };

/* Two values fill the registers of any kind, and a third shows that they are full. */
enum { REGISTER_VALUES = 3, REGISTER_BITS = 8 };

typedef struct Sweep {
    PmuModel *model;
    Arena *arena;
    Prober *prober;
    const ProbeSite *site;
} Sweep;

static EventCode raw_event(const Sweep *sweep, uint64_t config)
{
    return (EventCode){ sweep->site->pmu_type, sweep->site->flags, { config } };
}

static int add_register_values(const Sweep *sweep, EventCode event)
{
    unsigned n = 0;

    for (unsigned bit = 0; bit < REGISTER_BITS && n < REGISTER_VALUES; bit++) {
        event.config[1] = UINT64_C(1) << bit;
        if (prober_count_copies(sweep->prober, sweep->site, &event, COPIES_EQUAL) == 0)
            continue; /* the register has no such bit */

        int r = pmu_model_add_event(sweep->model, sweep->arena, &event, NULL);
        if (r < 0)
            return r;
        n++;
    }
    return 0;
}

/* 1 if it stands out, and then it is added. `usual` is how many events of this code fit as a rule. */
static int try_umask(const Sweep *sweep, uint64_t code, uint64_t umask, unsigned usual)
{
    EventCode event = raw_event(sweep, umask << UMASK_SHIFT | code);

    unsigned n_distinct = prober_count_copies(sweep->prober, sweep->site, &event, COPIES_WITH_OWN_CONFIG1);
    if (n_distinct == usual)
        return 0;

    int r = pmu_model_add_event(sweep->model, sweep->arena, &event, NULL);
    if (r < 0)
        return r;

    unsigned n_equal = prober_count_copies(sweep->prober, sweep->site, &event, COPIES_EQUAL);
    if (n_distinct < n_equal)
        r = add_register_values(sweep, event);
    if (r < 0)
        return r;

    /* Any other flag bars an event from its fixed counter, but this one does not. */
    event.config[0] |= ANY_THREAD;
    r = pmu_model_add_event(sweep->model, sweep->arena, &event, NULL);
    return r < 0 ? r : 1;
}

static bool has_several_bits(uint64_t umask)
{
    return __builtin_popcountll(umask) > 1;
}

static int sweep_code(const Sweep *sweep, uint64_t code)
{
    EventCode typical = raw_event(sweep, TYPICAL_EVENT_MASKS | code);
    unsigned usual = prober_count_copies(sweep->prober, sweep->site, &typical, COPIES_EQUAL);
    bool any_stands_out = code == 0; /* its unit masks number the fixed counters */

    for (uint64_t umask = 0; umask < N_UMASKS; umask++) {
        if (has_several_bits(umask))
            continue;
        int r = try_umask(sweep, code, umask, usual);
        if (r < 0)
            return r;
        any_stands_out |= r > 0;
    }

    for (uint64_t umask = 0; any_stands_out && umask < SMALL_UMASKS; umask++) {
        if (!has_several_bits(umask))
            continue;
        int r = try_umask(sweep, code, umask, usual);
        if (r < 0)
            return r;
    }
    return 0;
}

int pmu_model_add_umasks(PmuModel *model, Arena *arena, Prober *prober, const ProbeSite *site)
{
    const Sweep sweep = { model, arena, prober, site };

    for (uint64_t code = 0; code < N_CODES; code++) {
        int r = sweep_code(&sweep, code);
        if (r < 0)
            return r;
    }
    return 0;
}

int pmu_model_add_codes(PmuModel *model, Arena *arena, PmuKind kind)
{
    uint64_t masks = kind == PMU_CORE ? TYPICAL_EVENT_MASKS : 0;

    for (uint64_t code = 0; code < N_CODES; code++) {
        int r = pmu_model_add_event(model, arena, &(EventCode){ PERF_TYPE_RAW, 0, { masks | code } }, NULL);
        if (r < 0)
            return r;
    }
    return 0;
}
