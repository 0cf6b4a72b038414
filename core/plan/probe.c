#include "core/plan/probe.h"

#include <linux/perf_event.h>

#include "core/base/duration.h"
#include "core/base/error.h"
#include "core/plan/pmu_model.h"

enum { MOST_COUNTERS = 32 };

/* How many groups of other programs a probe may have to wait for. */
enum { OTHER_PROGRAMS_GROUPS = 8 };

typedef struct Starved {
    uint32_t pmu_type;
    const EventCode *codes;
    size_t n;
} Starved;

struct Prober {
    Kernel *kernel;
    const PmuModels *models; /* that answer in its place; or NULL */
    ProbeListener *listener;
    void *context;
    Arena arena;
    ARRAY(PmuMeasure) measured;
    ARRAY(Starved) starved;
    size_t n_rivals;
    int shortage; /* since it was last asked for */
};

/* A group under construction, with room for stand-ins. */
typedef struct Trial {
    EventCode codes[GROUP_LIMIT];
    size_t n;
} Trial;

Prober *prober_new(Kernel *kernel)
{
    Prober *prober = calloc(1, sizeof(*prober));
    if (prober)
        prober->kernel = kernel;
    return prober;
}

void prober_use_models(Prober *prober, const PmuModels *models)
{
    prober->models = models;
}

void prober_listen(Prober *prober, ProbeListener *listener, void *context)
{
    prober->listener = listener;
    prober->context = context;
}

int prober_inherit(Prober *prober, const Prober *earlier)
{
    bool constrained = earlier->starved.n > 0;

    prober->n_rivals = earlier->n_rivals;
    FOR_EACH(measured, earlier->measured)
        constrained |= measured->capacity.held > 0 || measured->capacity.cycles_held;
    if (constrained)
        return 0;

    /* Measuring is least reliable while our own groups compete, so it is not repeated for nothing. */
    FOR_EACH(measured, earlier->measured)
        if (array_push(&prober->arena, &prober->measured, *measured) < 0)
            return -ENOMEM;
    return 0;
}

void prober_free(Prober *prober)
{
    if (prober)
        arena_done(&prober->arena);
    free(prober);
}

void prober_expect_rivals(Prober *prober, size_t n_groups)
{
    prober->n_rivals = n_groups;
}

int prober_take_shortage(Prober *prober)
{
    int shortage = prober->shortage;

    prober->shortage = 0;
    return shortage;
}

/* Our own limit on descriptors is no shortage here: it is a fact that plans are made for. */
static int check(Prober *prober, int result)
{
    if (is_shortage(result) && result != -EMFILE)
        prober->shortage = result;
    return result;
}

static void trial_add(Trial *trial, const EventCode *code, size_t copies)
{
    while (copies-- > 0 && trial->n < GROUP_LIMIT) {
        trial->codes[trial->n] = *code;
        trial->codes[trial->n++].flags &= ~(uint32_t)EVENT_GROUP_FLAGS;
    }
}

static Trial trial_of(const EventCode *codes, size_t n)
{
    Trial trial = { .n = 0 };

    for (size_t i = 0; i < n; i++)
        trial_add(&trial, &codes[i], 1);
    return trial;
}

/* The leader is enabled, because the kernel leaves disabled events out when it checks a group's size. */
static int trial_open(Prober *prober, const Trial *trial, int cpu, int *fds)
{
    return check(prober, kernel_open_group(prober->kernel, trial->codes, trial->n, ON_CPU(cpu), true, fds));
}

static int trial_check(Prober *prober, const Trial *trial, const ProbeSite *site)
{
    int fds[GROUP_LIMIT];

    if (prober->models) {
        const PmuModel *model = pmu_models_find(prober->models, site->pmu_type);
        return model ? pmu_model_judge(model, trial->codes, trial->n) : 0;
    }
    int r = trial_open(prober, trial, site->cpu, fds);
    if (r == 0)
        kernel_close_group(prober->kernel, fds, trial->n);
    return r;
}

static bool trial_runs(Prober *prober, const Trial *trial, const ProbeSite *site)
{
    Kernel *kernel = prober->kernel;
    GroupReading first, latest;
    int fds[GROUP_LIMIT];
    bool ran = false;

    if (trial->n == 0 || trial_open(prober, trial, site->cpu, fds) < 0)
        return false;

    /* The leader may have run before the others joined it, so only time since then counts. */
    kernel->set_enabled(kernel, fds[0], false);
    bool readable = kernel->read(kernel, fds[0], &first, sizeof(first)) > 0;
    kernel->set_enabled(kernel, fds[0], true);

    for (size_t left = (prober->n_rivals + OTHER_PROGRAMS_GROUPS) * site->rotation / MILLISECOND;
         readable && !ran && left > 0; left--) {
        ran = kernel->read(kernel, fds[0], &latest, sizeof(latest)) > 0 && latest.running > first.running;
        if (!ran)
            kernel->sleep(kernel, MILLISECOND);
    }
    kernel_close_group(kernel, fds, trial->n);
    return ran;
}

unsigned prober_count_copies(Prober *prober, const ProbeSite *site, const EventCode *code, Copies copies)
{
    EventCode copy = *code;
    int fds[MOST_COUNTERS];
    unsigned n = 0;

    for (; n < MOST_COUNTERS; n++) {
        int leader = n > 0 ? fds[0] : -1;

        if (copies == COPIES_WITH_OWN_CONFIG1)
            copy.config[1] = n + 1;
        fds[n] = check(prober, kernel_open(prober->kernel, &copy, ON_CPU(site->cpu), leader, true));
        if (fds[n] < 0)
            break;
    }
    kernel_close_group(prober->kernel, fds, n);
    return n;
}

static bool copies_run(Prober *prober, const EventCode *code, unsigned n, const ProbeSite *site)
{
    Trial trial = { .n = 0 };

    trial_add(&trial, code, n);
    return trial_runs(prober, &trial, site);
}

/* A generic event without a PMU in its code goes to the core PMU of whichever CPU it is opened on. */
static PmuMeasure measure(Prober *prober, const ProbeSite *site)
{
    const EventCode fillers[] = {
        { site->pmu_type, site->flags, { 0xc4 } }, /* a valid code or a harmless one, wherever it opens */
        { PERF_TYPE_HARDWARE, site->flags, { PERF_COUNT_HW_BRANCH_MISSES } },
    };
    PmuMeasure measured = { site->pmu_type,
                            .cycles = { PERF_TYPE_HARDWARE, site->flags, { PERF_COUNT_HW_CPU_CYCLES } } };
    Capacity *capacity = &measured.capacity;

    for (size_t i = 0; i < ELEMENTS(fillers) && capacity->general < 2; i++) {
        measured.filler = fillers[i];
        capacity->general = prober_count_copies(prober, site, &fillers[i], COPIES_EQUAL);
    }
    if (capacity->general < 2 || capacity->general == MOST_COUNTERS) {
        capacity->general = 0;
        return measured;
    }

    /* Where nothing runs at all, there is nothing to learn about sizes. */
    if (!copies_run(prober, &measured.filler, 1, site))
        return measured;
    while (capacity->held + 1 < capacity->general &&
           !copies_run(prober, &measured.filler, capacity->general - capacity->held, site))
        capacity->held++;

    if (prober_count_copies(prober, site, &measured.cycles, COPIES_EQUAL) > capacity->general)
        capacity->cycles_held =
            !copies_run(prober, &measured.cycles, capacity->general - capacity->held + 1, site);
    return measured;
}

/* In most kernels, AMD's uncore driver does not check a group's size at all. */
static PmuMeasure measure_uncore(Prober *prober, const ProbeSite *site, const EventCode *code)
{
    PmuMeasure measured = { .pmu_type = site->pmu_type, .filler = *code };
    unsigned runs = 1, starves = MOST_COUNTERS;

    if (prober_count_copies(prober, site, code, COPIES_EQUAL) < starves ||
        copies_run(prober, code, starves, site) || !copies_run(prober, code, runs, site))
        return measured;
    while (runs + 1 < starves) {
        unsigned middle = (runs + starves) / 2;

        if (copies_run(prober, code, middle, site))
            runs = middle;
        else
            starves = middle;
    }
    measured.largest_group = runs;
    return measured;
}

static PmuMeasure *find_measured(Prober *prober, const ProbeSite *site)
{
    FOR_EACH(measured, prober->measured)
        if (measured->pmu_type == site->pmu_type)
            return measured;
    return NULL;
}

PmuMeasure prober_measure(Prober *prober, const ProbeSite *site, const EventCode *sample)
{
    bool is_core = site->kind == PMU_CORE;

    if (!is_core && !sample)
        return (PmuMeasure){ 0 };

    if (prober->models) {
        const PmuModel *model = pmu_models_find(prober->models, site->pmu_type);
        return model ? model->measure : (PmuMeasure){ 0 };
    }

    const PmuMeasure *known = find_measured(prober, site);
    PmuMeasure measured = known     ? *known
                          : is_core ? measure(prober, site)
                                    : measure_uncore(prober, site, sample);
    if (!known && prober->shortage == 0)
        (void)array_push(&prober->arena, &prober->measured, measured); /* or it is measured again */
    return measured;
}

Capacity prober_capacity(Prober *prober, const ProbeSite *site)
{
    return prober_measure(prober, site, NULL).capacity;
}

int prober_open(Prober *prober, const ProbeSite *site, const EventCode *codes, size_t n)
{
    Trial trial = trial_of(codes, n);

    if (prober->listener)
        check(prober, prober->listener(prober->context, site, codes, n));
    return site->pmu_type == EVENT_TYPE_CPU_TIME ? 0 : trial_check(prober, &trial, site);
}

/* No group may have more than half of one that starved, so that a few rounds find sizes that run. */
static bool resembles_starved(const Prober *prober, const ProbeSite *site, const EventCode *codes, size_t n)
{
    FOR_EACH(starved, prober->starved) {
        size_t shared = 0;
        for (size_t i = 0; i < n && starved->pmu_type == site->pmu_type; i++) {
            size_t j = 0;
            while (j < starved->n && !event_code_equal(&codes[i], &starved->codes[j]))
                j++;
            shared += j < starved->n;
        }
        if (shared > (starved->n + 1) / 2)
            return true;
    }
    return false;
}

bool prober_fits(Prober *prober, const ProbeSite *site, const EventCode *codes, size_t n, unsigned budget)
{
    if (n > GROUP_LIMIT || site->kind == PMU_FREE)
        return n <= GROUP_LIMIT;
    if (resembles_starved(prober, site, codes, n))
        return false;

    PmuMeasure measured = prober_measure(prober, site, n > 2 ? codes : NULL);
    Capacity capacity = measured.capacity;
    unsigned spared = budget > 0 && budget < capacity.general ? capacity.general - budget : 0;
    unsigned largest = measured.largest_group ?: capacity.general == 0 ? budget : 0;
    if (largest > 0 && n > largest)
        return false;

    Trial trial = trial_of(codes, n);
    trial_add(&trial, &measured.filler, MAX(capacity.held, spared));
    trial_add(&trial, &measured.cycles, capacity.cycles_held);
    return trial_check(prober, &trial, site) == 0;
}

bool prober_has_own_counter(Prober *prober, const ProbeSite *site, const EventCode *leader,
                            const EventCode *code)
{
    PmuMeasure measured = prober_measure(prober, site, NULL);
    Trial trial = trial_of(leader, leader != NULL);

    trial_add(&trial, code, 1);
    trial_add(&trial, &measured.filler, measured.capacity.general);
    trial_add(&trial, &measured.cycles, measured.capacity.cycles_held);
    return measured.capacity.general > 0 && trial_check(prober, &trial, site) == 0;
}

bool prober_learn(Prober *prober, const ProbeSite *site, const EventCode *codes, size_t n)
{
    PmuMeasure *known = find_measured(prober, site);

    /* Splitting cannot help while every counter is taken, and is not needed if the group runs by now. */
    Trial whole = trial_of(codes, n),
          smallest = trial_of(known && known->capacity.general ? &known->filler : codes, 1);
    if (n < 2 || !trial_runs(prober, &smallest, site) || trial_runs(prober, &whole, site))
        return false;

    if (known && site->kind == PMU_CORE) {
        Capacity now = measure(prober, site).capacity;
        known->capacity.held = MAX(known->capacity.held, now.held);
        known->capacity.cycles_held |= now.cycles_held;
    }
    if (!prober_fits(prober, site, codes, n, 0))
        return true;

    Starved starved = { site->pmu_type, arena_copy(&prober->arena, codes, n, sizeof(*codes)), n };
    return starved.codes && array_push(&prober->arena, &prober->starved, starved) == 0;
}
