#include "core/plan/pmu_model.h"

#include <linux/perf_event.h>

enum { EVENT_BITS = 0xff, EVENT_AND_UMASK_BITS = 0xffff };

PmuModel *pmu_models_find(const PmuModels *models, uint32_t type)
{
    FOR_EACH(model, models->all)
        if (indices_find(&model->types, type) != NO_INDEX)
            return model;
    return NULL;
}

EventCode pmu_model_key(const PmuModel *model, EventCode code)
{
    code.flags = 0;
    if (indices_find(&model->types, code.type) != NO_INDEX)
        code.type = PERF_TYPE_RAW;
    return code;
}

static bool has_own_counter(const PmuModel *model, const KnownEvent *event)
{
    int general = NO_CLASS;
    unsigned n_general = model->measure.capacity.general;

    FOR_EACH(other, model->events)
        if (event_code_equal(&other->code, (EventCode[]){ pmu_model_key(model, model->measure.filler) }))
            general = other->class_id;
    FOR_EACH(limit, model->limits)
        if (general != NO_CLASS && event->class_id != NO_CLASS && limit->n <= n_general &&
            (limit->classes & CLASS_BIT(event->class_id)) && (limit->classes & CLASS_BIT(general)))
            return false;
    return n_general > 0;
}

/* How much an event that was tried tells about one that was not. */
typedef enum Kinship { KIN_NONE, KIN_CODE, KIN_TYPICAL_OF_CODE, KIN_UMASK, KIN_CONFIG } Kinship;

static Kinship kinship_of(const PmuModel *model, const KnownEvent *event, const EventCode *code)
{
    uint64_t config = event->code.config[0], difference = config ^ code->config[0];

    if (event->code.type != PERF_TYPE_RAW || code->type != PERF_TYPE_RAW || (difference & EVENT_BITS))
        return KIN_NONE;
    if (difference == 0)
        return KIN_CONFIG;
    if (config == (TYPICAL_EVENT_MASKS | (config & EVENT_BITS)))
        return KIN_TYPICAL_OF_CODE;
    if (difference & EVENT_AND_UMASK_BITS)
        return KIN_CODE;
    /* Only an exact code gets a fixed counter. */
    return has_own_counter(model, event) ? KIN_NONE : KIN_UMASK;
}

/* Drivers constrain events by their code and unit mask, so one that was not tried is taken to be like its
 * nearest relative. Of equally near ones, that is one which agrees with it on having a config1. */
static const KnownEvent *find_nearest(const PmuModel *model, const EventCode *code)
{
    const KnownEvent *nearest = NULL;
    int best = 0;

    FOR_EACH(event, model->events) {
        if (event_code_equal(&event->code, code))
            return event;

        Kinship kinship = kinship_of(model, event, code);
        int likeness = 2 * (int)kinship + (!event->code.config[1] == !code->config[1]);
        if (kinship != KIN_NONE && likeness > best) {
            best = likeness;
            nearest = event;
        }
    }
    return nearest;
}

/* A generic event's driver chooses the value, so there the code stands for it. */
static bool share_a_register(const EventCode *a, const EventCode *b)
{
    return a->config[1] == b->config[1] && (a->config[1] != 0 || a->config[0] == b->config[0]);
}

int pmu_model_judge(const PmuModel *model, const EventCode *codes, size_t n)
{
    const KnownEvent *known[GROUP_LIMIT];
    size_t registers_used[REGISTER_KIND_LIMIT] = { 0 };

    for (size_t i = 0; i < n; i++) {
        const KnownEvent *event = known[i] =
            find_nearest(model, (EventCode[]){ pmu_model_key(model, codes[i]) });
        bool shares = false;

        if (codes[i].flags & model->refused_flags)
            return -EINVAL;
        if (event && event->refusal != 0)
            return -event->refusal;
        if (event && event->needs_slots && codes[0].config[0] != model->slots.config[0])
            return -EINVAL;
        if (!event || event->register_kind == NO_REGISTER)
            continue;
        for (size_t j = 0; j < i; j++)
            shares |= known[j] && known[j]->register_kind == event->register_kind &&
                      share_a_register(&codes[i], &codes[j]);
        if (!shares && ++registers_used[event->register_kind] > model->registers.items[event->register_kind])
            return -EINVAL;
    }

    FOR_EACH(limit, model->limits) {
        unsigned used = 0;

        for (size_t i = 0; i < n; i++) {
            int class_id = known[i] ? known[i]->class_id : 0; /* the first class is the most common one's */

            if (class_id != NO_CLASS && (limit->classes & CLASS_BIT(class_id)))
                used += (model->paired_classes & CLASS_BIT(class_id)) ? 2 : 1;
        }
        if (used > limit->n)
            return -EINVAL;
    }
    return 0;
}
