/* Makes a PmuModel by opening groups for a moment, and seeing where the kernel says no. */
#include <linux/perf_event.h>

#include "core/base/error.h"
#include "core/plan/pmu_model.h"

/* A PMU that takes so many copies of an event does not check a group's size. */
enum { ENDLESS = 32, MOST_LIMITS = 256, MOST_LOOSE = 24 };

typedef struct Study {
    PmuModel *model;
    Arena *arena;
    Kernel *kernel;
    const ProbeSite *site;
    int shortage;

    const KnownEvent *examples[CLASS_LIMIT]; /* one of each class */
    unsigned ranks[CLASS_LIMIT];             /* how many of it fit */
    int n_classes;
    bool is_endless;

    /* The group that is open. */
    int fds[GROUP_LIMIT];
    unsigned n;
} Study;

int pmu_model_add_event(PmuModel *model, Arena *arena, const EventCode *code, const EventCode *slots)
{
    KnownEvent event = { pmu_model_key(model, *code), 0, NO_CLASS, NO_REGISTER, slots != NULL };

    if (slots)
        model->slots = pmu_model_key(model, *slots);
    FOR_EACH(other, model->events)
        if (event_code_equal(&other->code, &event.code)) {
            other->needs_slots |= event.needs_slots;
            return 0;
        }
    return array_push(arena, &model->events, event);
}

/* Adds it to the open group. The leader is enabled, because the kernel does not count disabled events. */
static int add_with_flags(Study *study, EventCode code, uint32_t flags)
{
    code.flags = study->site->flags | flags;
    if (code.type == PERF_TYPE_RAW)
        code.type = study->site->pmu_type;

    int fd = study->n < GROUP_LIMIT ? kernel_open(study->kernel, &code, ON_CPU(study->site->cpu),
                                                  study->n > 0 ? study->fds[0] : -1, true)
                                    : -E2BIG;
    if (is_shortage(fd))
        study->shortage = fd;
    if (fd >= 0)
        study->fds[study->n++] = fd;
    return MIN(fd, 0);
}

static int add(Study *study, const KnownEvent *event)
{
    return add_with_flags(study, event->code, 0);
}

static void shrink_to(Study *study, unsigned n)
{
    while (study->n > n)
        study->kernel->close(study->kernel, study->fds[--study->n]);
}

static unsigned fill_with(Study *study, const KnownEvent *event)
{
    while (study->n < ENDLESS && add(study, event) == 0)
        continue;
    return study->n;
}

static bool has_room_for(Study *study, const KnownEvent *event)
{
    unsigned before = study->n;
    bool has = add(study, event) == 0;

    shrink_to(study, before);
    return has;
}

static bool may_need_register(const KnownEvent *event)
{
    return event->code.config[1] != 0 || event->code.type == PERF_TYPE_HW_CACHE;
}

/* Two events are of one class if as many of each fit, and those of one leave no room for the other. */
static void classify(Study *study, KnownEvent *event)
{
    if (event->needs_slots)
        add_with_flags(study, study->model->slots, 0);
    event->refusal = -add(study, event);
    if (event->refusal != 0 || event->needs_slots || study->is_endless)
        return;

    unsigned rank = fill_with(study, event);
    study->is_endless = rank == ENDLESS && study->n_classes == 0;
    for (int class_id = 0; class_id < study->n_classes && event->class_id == NO_CLASS; class_id++)
        if (study->ranks[class_id] == rank && !has_room_for(study, study->examples[class_id]))
            event->class_id = class_id;
    if (event->class_id == NO_CLASS && rank < ENDLESS && study->n_classes < CLASS_LIMIT) {
        event->class_id = study->n_classes++;
        study->ranks[event->class_id] = rank;
        study->examples[event->class_id] = event;
    }

    /* An example that needs a register could be refused for the sake of that. */
    if (event->class_id != NO_CLASS && may_need_register(study->examples[event->class_id]))
        study->examples[event->class_id] = event;
}

/* How many events of these classes fit together, and all the classes that those leave no room for. */
static CounterLimit find_limit(Study *study, uint32_t classes)
{
    CounterLimit limit = { classes, 0 };

    for (int class_id = 0; class_id < study->n_classes; class_id++)
        if (classes >> class_id & 1)
            limit.n = fill_with(study, study->examples[class_id]);
    for (int class_id = 0; class_id < study->n_classes; class_id++)
        if (!(classes >> class_id & 1) && !has_room_for(study, study->examples[class_id]))
            limit.classes |= 1U << class_id;
    shrink_to(study, 0);
    return limit;
}

static bool has_limit_for(const PmuModel *model, uint32_t classes)
{
    FOR_EACH(limit, model->limits)
        if (limit->classes == classes)
            return true;
    return false;
}

/* Where half as many events of one class fill the same counters as those of another, each takes two. */
static void find_paired_classes(PmuModel *model)
{
    FOR_EACH(narrow, model->limits)
        FOR_EACH(wide, model->limits)
            if (wide->classes == narrow->classes && 2 * wide->n == narrow->n) {
                model->paired_classes |= 1U << (wide - model->limits.items);
                wide->n = narrow->n;
            }
}

/* Each class has a limit, and so do any two sets that have counters in common. */
static int find_limits(Study *study)
{
    PmuModel *model = study->model;
    int r = 0;

    for (int class_id = 0; r == 0 && class_id < study->n_classes; class_id++)
        r = array_push(study->arena, &model->limits, find_limit(study, 1U << class_id));
    find_paired_classes(model);
    for (size_t i = 0; r == 0 && i < model->limits.n; i++)
        for (int class_id = 0; r == 0 && class_id < study->n_classes && model->limits.n < MOST_LIMITS;
             class_id++) {
            CounterLimit one = model->limits.items[i], other = model->limits.items[class_id];

            if (has_limit_for(model, one.classes | other.classes))
                continue;
            CounterLimit both = find_limit(study, one.classes | other.classes);
            if (both.n < one.n + other.n && !has_limit_for(model, both.classes))
                r = array_push(study->arena, &model->limits, both);
        }
    return r;
}

/* Whether the kernel refuses a group for which there are counters enough. */
static bool clashes(Study *study, KnownEvent *const *events, size_t n)
{
    EventCode codes[3] = { 0 };
    int r = 0;

    for (size_t i = 0; i < n; i++)
        codes[i] = events[i]->code;
    if (pmu_model_judge(study->model, codes, n) < 0)
        return false;
    for (size_t i = 0; r == 0 && i < n; i++)
        r = add(study, events[i]);
    shrink_to(study, 0);
    return r < 0;
}

/* The first n events fill all the registers of one kind, and the next finds none. Drivers have one or two. */
typedef struct Occupants {
    KnownEvent *events[3];
    size_t n;
} Occupants;

static bool find_kind(Study *study, KnownEvent *event, KnownEvent *const *loose, size_t n_loose,
                      Occupants *found)
{
    for (size_t i = 0; i < n_loose; i++) {
        *found = (Occupants){ { loose[i], event }, 1 };
        if (clashes(study, found->events, 2))
            return true;
    }
    for (size_t i = 1; i < n_loose; i++) {
        *found = (Occupants){ { loose[i - 1], loose[i], event }, 2 };
        if (clashes(study, found->events, 3))
            return true;
    }
    return false;
}

static bool needs_register_of(Study *study, KnownEvent *event, Occupants occupants)
{
    for (size_t i = 0; i < occupants.n; i++) {
        if (occupants.events[i] == event)
            return true;
        /* Equal values would share the register, so the one that found none stands in. */
        if (event->code.config[1] != 0 && occupants.events[i]->code.config[1] == event->code.config[1])
            occupants.events[i] = occupants.events[occupants.n];
    }
    occupants.events[occupants.n] = event;
    return clashes(study, occupants.events, occupants.n + 1);
}

static int kind_of(Study *study, KnownEvent *event, const Occupants *kinds, size_t n_kinds)
{
    for (size_t kind = 0; kind < n_kinds; kind++)
        if (needs_register_of(study, event, kinds[kind]))
            return (int)kind;
    return NO_REGISTER;
}

/* Looks for new kinds among the generic events, or among those that name their register's value. */
static void find_kinds(Study *study, bool among_generic, Occupants *kinds, size_t *n_kinds)
{
    KnownEvent *loose[MOST_LOOSE]; /* the latest that belong to no kind so far */
    size_t n_loose = 0;

    FOR_EACH(event, study->model->events) {
        if (!may_need_register(event) || (event->code.config[1] == 0) != among_generic ||
            event->class_id == NO_CLASS || kind_of(study, event, kinds, *n_kinds) != NO_REGISTER)
            continue;
        if (*n_kinds < REGISTER_KIND_LIMIT && find_kind(study, event, loose, n_loose, &kinds[*n_kinds])) {
            ++*n_kinds;
            continue;
        }
        if (n_loose == MOST_LOOSE)
            memmove(loose, loose + 1, --n_loose * sizeof(KnownEvent *));
        loose[n_loose++] = event;
    }
}

static int find_registers(Study *study)
{
    PmuModel *model = study->model;
    CLEANUP(freep) int *assigned = calloc(model->events.n + 1, sizeof(*assigned));
    Occupants kinds[REGISTER_KIND_LIMIT];
    size_t n_kinds = 0;
    int r = assigned ? 0 : -ENOMEM;

    /* Generic events are poorer witnesses, since their values are hidden. Without a catalog there are no
     * others. */
    find_kinds(study, false, kinds, &n_kinds);
    find_kinds(study, true, kinds, &n_kinds);
    for (size_t kind = 0; r == 0 && kind < n_kinds; kind++)
        r = array_push(study->arena, &model->registers, kinds[kind].n);

    /* The model must judge by counters alone until all are known. */
    for (size_t i = 0; r == 0 && i < model->events.n; i++) {
        KnownEvent *event = &model->events.items[i];

        assigned[i] = may_need_register(event) && event->class_id != NO_CLASS
                          ? kind_of(study, event, kinds, n_kinds)
                          : NO_REGISTER;
    }
    for (size_t i = 0; r == 0 && i < model->events.n; i++)
        model->events.items[i].register_kind = assigned[i];
    return r;
}

static void find_refused_flags(Study *study, const KnownEvent *event)
{
    for (uint32_t flag = 1; flag <= EVENT_EXCLUDE_GUEST; flag <<= 1) {
        study->model->refused_flags |= add_with_flags(study, event->code, flag) < 0 ? flag : 0;
        shrink_to(study, 0);
    }
}

int pmu_model_study(PmuModel *model, Arena *arena, Prober *prober, Kernel *kernel, const ProbeSite *site)
{
    Study study = { model, arena, kernel, site, .is_endless = site->kind == PMU_FREE };
    const KnownEvent *sample = NULL;
    size_t first = 0;

    if (site->kind == PMU_CORE) {
        model->measure = prober_measure(prober, site, NULL);
        int r = pmu_model_add_event(model, arena, &model->measure.cycles, NULL);
        if (r == 0)
            r = pmu_model_add_event(model, arena, &model->measure.filler, NULL);
        if (r < 0)
            return r;
        while (!event_code_equal(&model->events.items[first].code,
                                 (EventCode[]){ pmu_model_key(model, model->measure.filler) }))
            first++;
        SWAP(model->events.items[0], model->events.items[first]);
    }

    FOR_EACH(event, model->events) {
        classify(&study, event);
        shrink_to(&study, 0);
        sample = sample ?: event->refusal == 0 && !event->needs_slots ? event : NULL;
    }
    if (sample)
        find_refused_flags(&study, sample);
    if (sample && site->kind == PMU_UNCORE) {
        EventCode code = sample->code;

        code.type = site->pmu_type;
        model->measure = prober_measure(prober, site, &code);
    }
    return find_limits(&study) ?: find_registers(&study) ?: study.shortage ?: prober_take_shortage(prober);
}
