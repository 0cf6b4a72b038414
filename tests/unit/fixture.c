#include "tests/unit/fixture.h"

#include "core/base/text.h"
#include "tests/unit/scratch_files.h"

#define PMUS "sys/bus/event_source/devices/"
#define CPUS "sys/devices/system/cpu/"

char fixture_root[64];
Rig rig;

void fixture_begin(void)
{
    snprintf(fixture_root, sizeof(fixture_root), "/tmp/perfstatd-test-XXXXXX");
    cr_assert(mkdtemp(fixture_root));
    fixture_write_machine();
    rig.prober = prober_new(&model.kernel);
    rig.engine = engine_new(&model.kernel);
}

void fixture_end(void)
{
    frame_unref(rig.frame);
    engine_free(rig.engine);
    prober_free(rig.prober);
    scratch_tree_remove(fixture_root);
    cr_expect_eq(model_count_open(), 0, "descriptors were left open");
}

void fixture_write(const char *text, const char *path_format, ...)
{
    CLEANUP(buffer_done) Buffer path = { 0 };
    va_list arguments;

    buffer_printf(&path, "%s/", fixture_root);
    va_start(arguments, path_format);
    buffer_vprintf(&path, path_format, arguments);
    va_end(arguments);
    cr_assert(buffer_text(&path) && scratch_file_write(path.data, text, strlen(text)));
}

void fixture_write_machine(void)
{
    static const char *const digits[] = { "0", "1", "2", "3" };

    fixture_write("0-7", CPUS "online");
    fixture_write("0-7", CPUS "present");
    for (int cpu = 0; cpu < MODEL_CPUS; cpu++) {
        fixture_write(digits[cpu / 2 % 2], CPUS "cpu%d/topology/physical_package_id", cpu);
        fixture_write(digits[cpu % 2], CPUS "cpu%d/topology/core_id", cpu);
        fixture_write(digits[cpu % 4], CPUS "cpu%d/topology/thread_siblings_list", cpu);
    }
    fixture_write("1", PMUS "software/type");
    fixture_write("4", PMUS "cpu/type");
    fixture_write("config:0-7,32-35", PMUS "cpu/format/event");
    fixture_write("config:8-15", PMUS "cpu/format/umask");
    fixture_write("config:18", PMUS "cpu/format/edge");
    fixture_write("config1:0-15", PMUS "cpu/format/ldlat");
    fixture_write("event=0x3c", PMUS "cpu/events/cpu-cycles");
    fixture_write("event=0xcd,umask=0x7,ldlat=3", PMUS "cpu/events/mem-loads");
    for (int box = 0; box < 2; box++) {
        fixture_write(box ? "21" : "20", PMUS "uncore_imc_%d/type", box);
        fixture_write("0,2", PMUS "uncore_imc_%d/cpumask", box);
        fixture_write("config:0-7", PMUS "uncore_imc_%d/format/event", box);
        fixture_write("event=0x04", PMUS "uncore_imc_%d/events/reads", box);
    }
}

int rig_load(const char *json, Settings **settings)
{
    char path[128];

    fixture_write(json, "perfstatd.json");
    snprintf(path, sizeof(path), "%s/perfstatd.json", fixture_root);
    return settings_load(settings, &(SettingsSource){ .file = path }, &rig.error);
}

static int make_plan(const Settings *settings, bool for_tasks, Plan **plan)
{
    CLEANUP(host_freep) Host *host = NULL;
    CLEANUP(catalog_done) Catalog catalog = { 0 };
    PlanRequest request = settings_request(settings);
    char directory[128];

    cr_assert_eq(host_read(&host, fixture_root, "GenuineIntel-6-1-0", &rig.error), 0);
    snprintf(directory, sizeof(directory), "%s/catalog", fixture_root);
    catalog_load(&catalog, directory, host);
    if (!settings_given(settings, "metrics"))
        request.metrics.n = 0;
    request.for_tasks = for_tasks;
    request.cgroups.wanted &= !for_tasks;
    return plan_build(plan, &request, host, &catalog, rig.prober, &rig.error);
}

int rig_plan(const char *json, Plan **plan)
{
    CLEANUP(settings_freep) Settings *settings = NULL;

    int r = rig_load(json, &settings);
    return r < 0 ? r : make_plan(settings, false, plan);
}

int rig_plan_for_tasks(const Settings *settings, Plan **plan)
{
    return make_plan(settings, true, plan);
}

void rig_apply(const char *json)
{
    CLEANUP(settings_freep) Settings *settings = NULL;
    CLEANUP(plan_unrefp) Plan *plan = NULL;

    cr_assert(rig_load(json, &settings) == 0 && make_plan(settings, false, &plan) == 0, "%s",
              rig.error.message);
    MeterOptions options = { .interval = SECOND,
                             .window = settings_given(settings, "window") ? settings->window : SECOND };
    cr_assert_eq(engine_apply(rig.engine, plan, &options, rig.keeps_series), 0);
}

void rig_run(unsigned seconds)
{
    for (unsigned turns = engine_turns(rig.engine), i = 1; i <= seconds * turns; i++) {
        model_advance(SECOND / turns);
        if (i % turns == 0)
            engine_sample(rig.engine);
        engine_next_turn(rig.engine);
    }
}

const Metric *plan_metric(const Plan *plan, const char *name)
{
    FOR_EACH_METRIC_NAME(metric, plan)
        if (text_equal(metric->name, name))
            return metric;
    cr_assert_fail("the plan has no metric %s", name);
    abort();
}

const Frame *rig_frame(Source *source, FrameRequest request)
{
    frame_unref(rig.frame);
    rig.frame = frame_new(&request);
    cr_assert(rig.frame && source->kind->report(source, rig.frame) == 0);
    return rig.frame;
}

const Table *rig_table(void)
{
    FrameRequest request = { .length = WHOLE_WINDOW, .scopes = ALL_SCOPES, .totals = true };

    return frame_table(rig_frame(engine_source(rig.engine), request), SUBJECT_PLACE);
}

MetricState rig_state(const char *metric)
{
    const Table *table = rig_table();

    return *table_metric(table, plan_metric(engine_plan(rig.engine), metric));
}

static bool is_at(const TableRow *row, Scope scope, int id)
{
    return row->subject.place.scope == scope && row->subject.place.id == id;
}

double rig_gauge(const char *metric, Scope scope, int id)
{
    const Table *table = rig_table();
    const MetricValue *values = table_metric(table, plan_metric(engine_plan(rig.engine), metric))->values;

    for (size_t row = 0; values && row < table->n_rows; row++)
        if (is_at(&table->rows[row], scope, id))
            return values[row].value;
    return NAN;
}

Total rig_total(const char *event, Scope scope, int id)
{
    const Table *table = rig_table();

    FOR_EACH(account, table->totals)
        for (size_t row = 0; row < table->n_rows; row++)
            if (text_equal(account->event, event) && is_at(&table->rows[row], scope, id) &&
                !isnan(account->totals[row].count))
                return account->totals[row];
    return (Total){ NAN, NAN };
}
