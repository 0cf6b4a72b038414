#include "daemon/ctl/diff/recording.h"

#include <math.h>

#include "config/json.h"
#include "config/json_syntax.h"
#include "core/base/json_value.h"
#include "daemon/ctl/output.h"
#include "daemon/ctl/stat/figures.h"

#define HOW_TO_RECORD "write one with 'perfstatctl stat -r 10 --json -o FILE -- COMMAND'"

enum { FILE_LIMIT = 64 << 20, VALUE_LIMIT = 1000000, NAME_LIMIT = 64 << 10 };

static const char *text_at(const cJSON *line, const char *key)
{
    return cJSON_GetStringValue(cJSON_GetObjectItemCaseSensitive(line, key));
}

static double number_at(const cJSON *line, const char *key)
{
    return cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(line, key));
}

/* Anyone may have written the file. */
static const char *keep(Arena *arena, const char *text)
{
    char *copy = text ? arena_strdup(arena, text) : NULL;

    text_disarm(copy);
    return copy;
}

static int pad(Recording *recording, Quantity *quantity, size_t n)
{
    int r = 0;

    while (r == 0 && quantity->values.n < n)
        r = array_push(&recording->arena, &quantity->values, NAN);
    return r;
}

/* What a run has twice, the first time counts. */
static int add_value(Recording *recording, Quantity like, double value, Error *error)
{
    Arena *arena = &recording->arena;

    if (strlen(like.name) + strlen(like.pmu) + strlen(like.where) + strlen(like.unit) > NAME_LIMIT)
        return error_set(error, -EINVAL, "the names in this line are longer than %d KiB", NAME_LIMIT >> 10);
    buffer_clear(&recording->scratch);
    buffer_printf(&recording->scratch, "%s\n%s\n%s\n%s", like.kind, like.name, like.pmu, like.where);
    const char *key = buffer_text(&recording->scratch);
    if (!key)
        return -ENOMEM;

    Quantity *quantity = map_get(&recording->by_key, key);
    if (!quantity) {
        like = (Quantity){ arena_strdup(arena, key),
                           like.kind,
                           keep(arena, like.name),
                           keep(arena, like.pmu),
                           keep(arena, like.where),
                           keep(arena, like.unit),
                           { 0 } };
        quantity = arena_copy(arena, &like, 1, sizeof(like));
        if (!quantity || !like.key || !like.name || !like.pmu || !like.where || !like.unit ||
            map_put(arena, &recording->by_key, like.key, quantity) < 0 ||
            array_push(arena, &recording->quantities, quantity) < 0)
            return -ENOMEM;
    }
    if (recording->quantities.n * (recording->n_runs + 1) > VALUE_LIMIT)
        return error_set(error, -EINVAL, "more than %d values in all", VALUE_LIMIT);
    if (quantity->values.n > recording->n_runs)
        return 0;

    int r = pad(recording, quantity, recording->n_runs);
    if (r < 0)
        return r;
    return array_push(arena, &quantity->values, value);
}

static int take_figure(Recording *recording, const cJSON *line, const char *kind, Error *error)
{
    double value = number_at(line, cJSON_HasObjectItem(line, "value") ? "value" : "count");
    Place place = { .scope = scope_find(text_at(line, "scope") ?: "") };
    ShortText where = { "" };

    if (!isfinite(value))
        return error_set(error, -EINVAL, "the %s has no number as its count or value", kind);
    if (place.scope != N_SCOPES && place.scope != SCOPE_SYSTEM) {
        place.id = (int)fmin(fmax(number_at(line, "id"), -1), INT_MAX);
        place.socket = (int)fmin(fmax(number_at(line, "socket"), 0), INT_MAX);
        place.die = (int)fmin(fmax(number_at(line, "die"), 0), INT_MAX);
        where = place_text(&place);
    }
    return add_value(recording,
                     (Quantity){ .kind = kind,
                                 .name = text_at(line, kind),
                                 .pmu = text_at(line, "pmu") ?: "",
                                 .where = text_at(line, "cgroup") ?: where.text,
                                 .unit = text_at(line, "unit") ?: "" },
                     value, error);
}

static bool has_failed(const cJSON *line)
{
    return cJSON_HasObjectItem(line, "status") && number_at(line, "status") != 0;
}

/* A run that fails has as a rule done less, and would pass for a gain. */
static void leave_out_last_run(Recording *recording)
{
    recording->n_failed++;
    FOR_EACH(quantity, recording->quantities)
        (*quantity)->values.items[recording->n_runs - 1] = NAN;
}

static int end_run(Recording *recording, const cJSON *line, Error *error)
{
    static const char *const keys[N_TIMES] = { "elapsed", "user", "system" };
    Arena *arena = &recording->arena;
    int r = recording->n_runs < RUN_LIMIT ? 0 : error_set(error, -EINVAL, "more than %d runs", RUN_LIMIT);

    for (TimeKind kind = 0; r == 0 && kind < N_TIMES; kind++)
        if (isfinite(number_at(line, keys[kind])))
            r = add_value(
                recording,
                (Quantity){
                    .kind = "event", .name = time_events[kind], .pmu = "", .where = "", .unit = "ns" },
                number_at(line, keys[kind]) * SECOND, error);
    recording->n_runs++;
    FOR_EACH(quantity, recording->quantities)
        if (r == 0)
            r = pad(recording, *quantity, recording->n_runs);
    if (r == 0 && has_failed(line))
        leave_out_last_run(recording);
    recording->n_implausible += cJSON_IsTrue(cJSON_GetObjectItemCaseSensitive(line, "implausible")) ? 1 : 0;

    const char *command = keep(arena, text_at(line, "command") ?: "");
    const char *host =
        keep(arena, arena_printf(arena, "%s (%s, Linux %s)", text_at(line, "host") ?: "?",
                                 text_at(line, "cpu_id") ?: "?", text_at(line, "kernel") ?: "?"));
    recording->is_mixed |=
        recording->command && !(text_equal(recording->command, command) && text_equal(recording->host, host));
    recording->command = command;
    recording->host = host;
    return command && host ? r : -ENOMEM;
}

/* Returns 1 if the line ends a run. */
static int take_line(Recording *recording, const cJSON *line, Error *error)
{
    if (!cJSON_IsObject(line) || !cJSON_HasObjectItem(line, "run"))
        return error_set(error, -EINVAL, "this is not a recording of runs; " HOW_TO_RECORD);
    if (text_at(line, "event") || text_at(line, "metric"))
        return take_figure(recording, line, text_at(line, "event") ? "event" : "metric", error);
    if (!cJSON_HasObjectItem(line, "elapsed"))
        return error_set(error, -EINVAL, "expected \"event\", \"metric\" or \"elapsed\"");

    int r = end_run(recording, line, error);
    return r < 0 ? r : 1;
}

static int parse_line(Recording *recording, const char **at, const char *end, Error *error)
{
    CLEANUP(cJSON_Deletep) cJSON *line = NULL;

    int r = json_value_parse(at, end, &line, error);
    if (r == -E2BIG)
        return -EINVAL;
    if (r == -EINVAL)
        return error_set(error, r, "this is not JSON, or it is cut short; " HOW_TO_RECORD);
    return r < 0 ? r : take_line(recording, line, error);
}

/* Past blanks, and past our own messages, which are among the lines if those were taken from stderr. */
static const char *find_line(const char *at)
{
    for (at += strspn(at, JSON_BLANKS); text_after(at, "perfstatctl: "); at += strspn(at, JSON_BLANKS))
        at = strchrnul(at, '\n');
    return at;
}

/* Each value may have a name of its own, and a million of those take far more memory than their text. */
static bool has_too_many_lines(const char *at, const char *end)
{
    for (size_t n = 0; at && *(at = find_line(at)); at = json_value_end(at, end))
        if (++n > VALUE_LIMIT + RUN_LIMIT)
            return true;
    return false;
}

int recording_parse(Recording *recording, const char *text, Error *error)
{
    const char *at = text + text_bom_length(text), *end = text + strlen(text);
    int r = 1;

    if (has_too_many_lines(at, end))
        return error_set(error, -EINVAL, "%s: more than %d values in all", recording->name, VALUE_LIMIT);
    while (*(at = find_line(at))) {
        const char *start = at;

        r = parse_line(recording, &at, end, error);
        if (r < 0)
            return r == -ENOMEM
                       ? r
                       : error_prefix(error, r, "%s:%u", recording->name, 1 + json_count_lines(text, start));
    }
    if (r == 0)
        return error_set(error, -EINVAL, "%s: the file ends in the middle of run %zu", recording->name,
                         recording->n_runs + 1);
    return recording->n_runs > 0
               ? 0
               : error_set(error, -EINVAL, "%s has no runs; " HOW_TO_RECORD, recording->name);
}

int recording_read(Recording *recording, const char *path, Error *error)
{
    CLEANUP(json_file_done) JsonFile file = { 0 };

    recording->name = keep(&recording->arena, path);
    int r = recording->name ? json_file_read_text(&file, path, FILE_LIMIT, error) : -ENOMEM;
    if (r < 0)
        return r == -ENOMEM ? r : -EINVAL;
    return recording_parse(recording, file.text.data, error);
}

void recording_done(Recording *recording)
{
    buffer_done(&recording->scratch);
    arena_done(&recording->arena);
}
