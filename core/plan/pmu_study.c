/*
 * Makes a PmuModel, which pmu_model.h explains. A driver does not tell its rules, but it refuses an event
 * that would make a group impossible to schedule. So we add events to a trial group, and see where it says
 * no:
 *
 *   1. Classes.    Copies of one event fill all the counters that it can use. Their number, and which other
 *                  events still fit beside them, tell its class.
 *   2. Limits.     The same with several classes tells how many counters those have together.
 *   3. Registers.  Some events need an extra MSR beside their counter, as offcore response events do for
 *                  their config1. A group that is refused although it keeps the limits has run out of those.
 *
 * The trial group is empty between any two experiments.
 */
#include <linux/perf_event.h>

#include "core/base/error.h"
#include "core/base/log.h"
#include "core/plan/pmu_model.h"

enum {
    ENDLESS = 32, /* a PMU that takes so many copies of an event does not check a group's size */
    MOST_LIMITS = 256,
    MOST_REGISTERS = 2,   /* of one kind, in any driver */
    MOST_CANDIDATES = 24, /* that an event is tried with, in search of a new kind of register */
};

typedef struct EventClass {
    const KnownEvent *example;
    unsigned n_copies; /* that fit in one group */
} EventClass;

/*
 * A group that shows a kind of register: the first n events take all that there are, and the next is refused.
 */
typedef struct RegisterKind {
    const KnownEvent *events[MOST_REGISTERS + 1];
    size_t n;
} RegisterKind;

typedef struct Study {
    PmuModel *model;
    Arena *arena;
    Kernel *kernel;
    const ProbeSite *site;
    int shortage; /* of memory or descriptors, which would pass for a refusal; or 0 */

    int trial_fds[GROUP_LIMIT];
    unsigned trial_size;

    bool is_endless; /* the PMU takes any group, so there are no classes */
    EventClass classes[CLASS_LIMIT];
    int n_classes;
    RegisterKind kinds[REGISTER_KIND_LIMIT];
    size_t n_kinds;
} Study;

static KnownEvent *find_event(const PmuModel *model, const EventCode *code)
{
    EventCode key = pmu_model_key(model, *code);

    FOR_EACH(event, model->events)
        if (event_code_equal(&event->code, &key))
            return event;
    return NULL;
}

int pmu_model_add_event(PmuModel *model, Arena *arena, const EventCode *code, const EventCode *slots)
{
    KnownEvent *known = find_event(model, code);

    if (slots)
        model->slots = pmu_model_key(model, *slots);
    if (known) {
        known->needs_slots |= slots != NULL;
        return 0;
    }
    return array_push(arena, &model->events,
                      (KnownEvent){ pmu_model_key(model, *code), 0, NO_CLASS, NO_REGISTER, slots != NULL });
}

/* Returns 0, or the refusal. The leader is enabled, because the kernel's check leaves disabled events out. */
static int trial_add(Study *study, EventCode code)
{
    int leader = study->trial_size > 0 ? study->trial_fds[0] : -1;

    if (study->trial_size == GROUP_LIMIT)
        return -E2BIG;
    code.flags |= study->site->flags;
    if (code.type == PERF_TYPE_RAW)
        code.type = study->site->pmu_type;

    int fd = kernel_open(study->kernel, &code, ON_CPU(study->site->cpu), leader, true);
    if (is_shortage(fd))
        study->shortage = fd;
    if (fd < 0)
        return fd;
    study->trial_fds[study->trial_size++] = fd;
    return 0;
}

static void trial_shrink_to(Study *study, unsigned size)
{
    while (study->trial_size > size)
        study->kernel->close(study->kernel, study->trial_fds[--study->trial_size]);
}

static void trial_fill_with(Study *study, const KnownEvent *event)
{
    while (study->trial_size < ENDLESS && trial_add(study, event->code) == 0)
        continue;
}

static bool trial_has_room_for(Study *study, const KnownEvent *event)
{
    if (trial_add(study, event->code) < 0)
        return false;
    trial_shrink_to(study, study->trial_size - 1);
    return true;
}

/* For a cache event, the driver chooses a config1 that we do not see. */
static bool may_need_register(const KnownEvent *event)
{
    return event->code.config[1] != 0 || event->code.type == PERF_TYPE_HW_CACHE;
}

/*
 * The trial group must be filled with the event. Two events are of one class if as many of each fit, and
 * those of one leave no room for the other.
 */
static int find_or_add_class(Study *study, const KnownEvent *event)
{
    for (int class_id = 0; class_id < study->n_classes; class_id++) {
        EventClass *class = &study->classes[class_id];

        if (class->n_copies != study->trial_size || trial_has_room_for(study, class->example))
            continue;

        /* An example that needs a register could be refused for the sake of that. */
        if (may_need_register(class->example))
            class->example = event;
        return class_id;
    }
    if (study->trial_size == ENDLESS || study->n_classes == CLASS_LIMIT)
        return NO_CLASS;
    study->classes[study->n_classes] = (EventClass){ event, study->trial_size };
    return study->n_classes++;
}

static void classify(Study *study, KnownEvent *event)
{
    assert(study->trial_size == 0);
    if (event->needs_slots)
        trial_add(study, study->model->slots);
    event->refusal = -trial_add(study, event->code);

    /* A fraction of slots takes no counter. */
    if (event->refusal == 0 && !event->needs_slots && !study->is_endless) {
        trial_fill_with(study, event);
        study->is_endless = study->trial_size == ENDLESS && study->n_classes == 0;
        event->class_id = find_or_add_class(study, event);
    }
    trial_shrink_to(study, 0);
}

/* How many events of these classes fit together, and all the classes that those leave no room for. */
static CounterLimit measure_limit(Study *study, uint32_t classes)
{
    assert(study->trial_size == 0);
    for (int class_id = 0; class_id < study->n_classes; class_id++)
        if (classes & CLASS_BIT(class_id))
            trial_fill_with(study, study->classes[class_id].example);

    CounterLimit limit = { classes, study->trial_size };
    for (int class_id = 0; class_id < study->n_classes; class_id++)
        if (!(classes & CLASS_BIT(class_id)) && !trial_has_room_for(study, study->classes[class_id].example))
            limit.classes |= CLASS_BIT(class_id);
    trial_shrink_to(study, 0);
    return limit;
}

static bool has_limit_for(const PmuModel *model, uint32_t classes)
{
    FOR_EACH(limit, model->limits)
        if (limit->classes == classes)
            return true;
    return false;
}

/*
 * Where half as many events of one class fill the same counters as those of another, each takes two. The
 * model must have one limit for each class, and no others yet.
 */
static void find_paired_classes(PmuModel *model)
{
    FOR_EACH(single, model->limits)
        FOR_EACH(paired, model->limits)
            if (paired->classes == single->classes && 2 * paired->n == single->n) {
                model->paired_classes |= CLASS_BIT(paired - model->limits.items);
                paired->n = single->n;
            }
}

/* Two sets of classes need a joint limit if they have counters in common: fewer fit than the sum of both. */
static int add_joint_limit(Study *study, CounterLimit one, CounterLimit other)
{
    PmuModel *model = study->model;

    if (model->limits.n >= MOST_LIMITS || has_limit_for(model, one.classes | other.classes))
        return 0;

    CounterLimit joint = measure_limit(study, one.classes | other.classes);
    if (joint.n >= one.n + other.n || has_limit_for(model, joint.classes))
        return 0;
    return array_push(study->arena, &model->limits, joint);
}

static int find_limits(Study *study)
{
    PmuModel *model = study->model;

    assert(model->limits.n == 0);
    for (int class_id = 0; class_id < study->n_classes; class_id++)
        if (array_push(study->arena, &model->limits, measure_limit(study, CLASS_BIT(class_id))) < 0)
            return -ENOMEM;
    find_paired_classes(model);

    /* The list grows on the way, so each joint limit is tried with each class too. */
    for (size_t i = 0; i < model->limits.n; i++)
        for (int class_id = 0; class_id < study->n_classes; class_id++)
            if (add_joint_limit(study, model->limits.items[i], model->limits.items[class_id]) < 0)
                return -ENOMEM;
    return 0;
}

/* Whether the kernel refuses these events, although there are counters enough for them. */
static bool runs_out_of_registers(Study *study, const RegisterKind *kind)
{
    EventCode codes[MOST_REGISTERS + 1] = { 0 };
    size_t n = kind->n + 1;
    int r = 0;

    assert(study->trial_size == 0 && kind->n <= MOST_REGISTERS);
    for (size_t i = 0; i < n; i++)
        codes[i] = kind->events[i]->code;
    if (pmu_model_judge(study->model, codes, n) < 0)
        return false;
    for (size_t i = 0; r == 0 && i < n; i++)
        r = trial_add(study, codes[i]);
    trial_shrink_to(study, 0);
    return r < 0;
}

/* An event needs that kind of register if it is refused in the place of the kind's last event. */
static bool needs_register_of(Study *study, const KnownEvent *event, RegisterKind kind)
{
    for (size_t i = 0; i < kind.n; i++) {
        if (kind.events[i] == event)
            return true;

        /* Equal values would share the register, so the last event stands in for this one. */
        if (event->code.config[1] != 0 && kind.events[i]->code.config[1] == event->code.config[1])
            kind.events[i] = kind.events[kind.n];
    }
    kind.events[kind.n] = event;
    return runs_out_of_registers(study, &kind);
}

static bool can_show_register(const KnownEvent *event)
{
    return may_need_register(event) && event->class_id != NO_CLASS;
}

/* One of the kinds that are known so far, or NO_REGISTER. */
static int register_kind_of(Study *study, const KnownEvent *event)
{
    if (!can_show_register(event))
        return NO_REGISTER;
    for (size_t kind = 0; kind < study->n_kinds; kind++)
        if (needs_register_of(study, event, study->kinds[kind]))
            return (int)kind;
    return NO_REGISTER;
}

/* Tries the event after each candidate, and then after each two neighbours. True if that proves a kind. */
static bool add_register_kind(Study *study, const KnownEvent *event, const KnownEvent **candidates,
                              size_t n_candidates)
{
    if (study->n_kinds == REGISTER_KIND_LIMIT)
        return false;

    for (size_t n = 1; n <= MOST_REGISTERS; n++)
        for (size_t first = 0; first + n <= n_candidates; first++) {
            RegisterKind kind = { .n = n };

            for (size_t i = 0; i < n; i++)
                kind.events[i] = candidates[first + i];
            kind.events[n] = event;
            if (runs_out_of_registers(study, &kind)) {
                study->kinds[study->n_kinds++] = kind;
                return true;
            }
        }
    return false;
}

/* Looks for new kinds among the generic events, or among those that name their register's value. */
static void find_register_kinds(Study *study, bool among_generic)
{
    const KnownEvent *candidates[MOST_CANDIDATES]; /* the latest events that belong to no kind so far */
    size_t n_candidates = 0;

    FOR_EACH(event, study->model->events) {
        bool is_generic = event->code.config[1] == 0;

        if (!can_show_register(event) || is_generic != among_generic)
            continue;
        if (register_kind_of(study, event) != NO_REGISTER)
            continue;
        if (add_register_kind(study, event, candidates, n_candidates))
            continue;
        if (n_candidates == MOST_CANDIDATES) {
            n_candidates--;
            memmove(candidates, candidates + 1, n_candidates * sizeof(KnownEvent *));
        }
        candidates[n_candidates++] = event;
    }
}

static int find_registers(Study *study)
{
    PmuModel *model = study->model;
    CLEANUP(freep) int *kinds = calloc(model->events.n + 1, sizeof(*kinds));
    if (!kinds)
        return -ENOMEM;

    /* Generic events are poorer proof, since their values are hidden. Without a catalog there are no others.
     */
    find_register_kinds(study, false);
    find_register_kinds(study, true);
    for (size_t kind = 0; kind < study->n_kinds; kind++)
        if (array_push(study->arena, &model->registers, study->kinds[kind].n) < 0)
            return -ENOMEM;

    /* Store the kinds only after all trials: runs_out_of_registers() needs a model that checks counters
     * alone. */
    for (size_t i = 0; i < model->events.n; i++)
        kinds[i] = register_kind_of(study, &model->events.items[i]);
    for (size_t i = 0; i < model->events.n; i++)
        model->events.items[i].register_kind = kinds[i];
    return 0;
}

/* Adds the events that the prober uses. The filler goes first, so that class 0 is that of ordinary events. */
static int measure_core_pmu(Study *study, Prober *prober)
{
    PmuModel *model = study->model;

    model->measure = prober_measure(prober, study->site, NULL);
    if (pmu_model_add_event(model, study->arena, &model->measure.cycles, NULL) < 0 ||
        pmu_model_add_event(model, study->arena, &model->measure.filler, NULL) < 0)
        return -ENOMEM;

    KnownEvent *filler = find_event(model, &model->measure.filler);
    assert(filler);
    SWAP(model->events.items[0], *filler);
    return 0;
}

/* Finds out what holds for the whole PMU, with the first event that opens on its own. */
static void study_whole_pmu(Study *study, Prober *prober)
{
    PmuModel *model = study->model;

    FOR_EACH(event, model->events) {
        EventCode code = event->code;

        if (event->refusal != 0 || event->needs_slots)
            continue;
        for (code.flags = 1; code.flags <= EVENT_EXCLUDE_GUEST; code.flags <<= 1) {
            if (trial_add(study, code) < 0)
                model->refused_flags |= code.flags;
            trial_shrink_to(study, 0);
        }
        if (study->site->kind == PMU_UNCORE) {
            code = event->code;
            code.type = study->site->pmu_type;
            model->measure = prober_measure(prober, study->site, &code);
        }
        return;
    }
}

int pmu_model_study(PmuModel *model, Arena *arena, Prober *prober, Kernel *kernel, const ProbeSite *site)
{
    Study study = { model, arena, kernel, site, .is_endless = site->kind == PMU_FREE };

    if (site->kind == PMU_CORE && measure_core_pmu(&study, prober) < 0)
        return -ENOMEM;
    FOR_EACH(event, model->events)
        classify(&study, event);
    study_whole_pmu(&study, prober);
    if (find_limits(&study) < 0 || find_registers(&study) < 0)
        return -ENOMEM;
    log_debug("PMU type %u: %zu events have %d classes, %zu limits and %zu kinds of register", site->pmu_type,
              model->events.n, study.n_classes, model->limits.n, study.n_kinds);

    if (study.shortage < 0)
        return study.shortage;
    return prober_take_shortage(prober);
}
