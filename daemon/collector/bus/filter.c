#include "daemon/collector/bus/filter.h"

#include "core/base/text.h"
#include "daemon/collector/bus/interface.h"
#include "daemon/common/bus_names.h"

void filter_done(Filter *filter)
{
    arena_done(&filter->arena);
}

static bool has_text(const Strings *texts, const char *text)
{
    FOR_EACH(item, *texts)
        if (text_equal_nocase(*item, text ?: ""))
            return true;
    return false;
}

bool filter_has_metric(const Filter *filter, const Metric *metric)
{
    return (filter->metrics.n == 0 || map_get(&filter->has_metric, metric->name)) &&
           (filter->pmus.n == 0 || map_get(&filter->has_pmu, metric->pmu ?: ""));
}

static int read_texts(sd_bus_message *call, const char *type, Filter *filter, Strings *texts)
{
    bool is_list = text_equal(type, "as");
    const char *text;

    int r = sd_bus_message_enter_container(call, 'v', type);
    if (r >= 0 && is_list)
        r = sd_bus_message_enter_container(call, 'a', "s");
    while (r >= 0 && (r = sd_bus_message_read(call, "s", &text)) > 0) {
        r = array_push(&filter->arena, texts, text);
        if (!is_list)
            break;
    }
    if (r >= 0 && is_list)
        r = sd_bus_message_exit_container(call);
    return r < 0 ? r : sd_bus_message_exit_container(call);
}

static int read_condition(sd_bus_message *call, Filter *filter, sd_bus_error *error)
{
    const char *key, *type;

    int r = sd_bus_message_read(call, "s", &key);
    if (r >= 0)
        r = sd_bus_message_peek_type(call, NULL, &type);
    if (r < 0)
        return r;

    Strings *texts = NULL;
    if (text_equal(key, "metric"))
        texts = &filter->metrics;
    else if (text_equal(key, "scope"))
        texts = &filter->scopes;
    else if (text_equal(key, "pmu"))
        texts = &filter->pmus;

    if (texts && (text_equal(type, "s") || text_equal(type, "as")))
        return read_texts(call, type, filter, texts);
    if (text_equal(key, "id") && text_equal(type, "i")) {
        filter->has_id = true;
        return sd_bus_message_read(call, "v", "i", &filter->id);
    }
    if (text_equal(key, "cpu") && text_equal(type, "i"))
        return sd_bus_message_read(call, "v", "i", &filter->cpu);
    if (text_equal(key, "window_usec") && text_equal(type, "t")) {
        r = sd_bus_message_read(call, "v", "t", &filter->length);
        filter->length = bus_length_from_usec(filter->length);
        return r;
    }
    return bus_fail(error, BUS_ERROR("InvalidArgument"),
                    "a filter has metric, scope and pmu (s or as), id and cpu (i), and window_usec (t), not "
                    "'%.100s' (%s)",
                    key, type);
}

static int make_request(const Filter *filter, FrameRequest *request, sd_bus_error *error)
{
    bool for_thread = has_text(&filter->scopes, "thread");

    *request = (FrameRequest){ .length = filter->length };
    if (filter->cpu != -1 && !for_thread)
        return bus_fail(error, BUS_ERROR("InvalidArgument"),
                        "'cpu' is for the scope thread; a CPU has an id");

    if (for_thread || has_text(&filter->scopes, "process")) {
        if (filter->scopes.n > 1 || !filter->has_id)
            return bus_fail(error, BUS_ERROR("InvalidArgument"),
                            "the scopes process and thread need an id, and no other scope beside them");
        request->task_kind = for_thread ? SUBJECT_THREAD : SUBJECT_PROCESS;
        request->task_id = filter->id;
        request->task_cpu = filter->cpu;
        return 0;
    }

    FOR_EACH(name, filter->scopes) {
        Scope scope = scope_find(*name);

        if (scope == N_SCOPES)
            return bus_fail(error, BUS_ERROR("InvalidArgument"), "there is no scope '%.100s'", *name);
        request->scopes |= SCOPE_BIT(scope);
    }
    if (request->scopes == 0)
        request->scopes = ALL_SCOPES;
    return 0;
}

static int make_set(Filter *filter, Map *set, const Strings *texts)
{
    FOR_EACH(text, *texts)
        if (map_put(&filter->arena, set, *text, filter) < 0)
            return -ENOMEM;
    return 0;
}

int filter_read(Filter *filter, sd_bus_message *call, FrameRequest *request, sd_bus_error *error)
{
    filter->cpu = -1;
    filter->length = WHOLE_WINDOW;

    int r = sd_bus_message_enter_container(call, 'a', "{sv}");
    while (r >= 0 && (r = sd_bus_message_enter_container(call, 'e', "sv")) > 0) {
        r = read_condition(call, filter, error);
        if (r >= 0)
            r = sd_bus_message_exit_container(call);
    }
    if (r >= 0)
        r = make_set(filter, &filter->has_metric, &filter->metrics);
    if (r >= 0)
        r = make_set(filter, &filter->has_pmu, &filter->pmus);
    return r < 0 ? r : make_request(filter, request, error);
}
