/*
 * The file is JSON. Every later release has to read this version. An event's code is [type, config, config1,
 * config2], with the last three in hexadecimal; a KnownEvent adds its refusal, class, kind of register and
 * need for slots.
 */
#include "daemon/common/capture.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "config/json.h"
#include "core/base/text.h"

#define VERSION_KEY "perfstatd_capture"

enum {
    VERSION = 1,
    FILE_LIMIT = 32 << 20,
    LIST_LIMIT = 20000,
    HIGHEST_ERRNO = 4095,
    CODE_FIELDS = 1 + PMU_CONFIGS
};

/* Failures are remembered. */
typedef struct Writer {
    bool failed;
} Writer;

/* With a key it goes into an object, and otherwise into a list. */
static cJSON *put(Writer *writer, cJSON *parent, const char *key, cJSON *item)
{
    if (key ? cJSON_AddItemToObject(parent, key, item) : cJSON_AddItemToArray(parent, item))
        return item;
    cJSON_Delete(item);
    writer->failed = true;
    return NULL;
}

static void put_number(Writer *writer, cJSON *parent, const char *key, double number)
{
    put(writer, parent, key, cJSON_CreateNumber(number));
}

static cJSON *put_code(Writer *writer, cJSON *parent, const char *key, const EventCode *code)
{
    cJSON *list = put(writer, parent, key, cJSON_CreateArray());

    put_number(writer, list, NULL, code->type);
    for (size_t i = 0; i < PMU_CONFIGS; i++) {
        char hex[24];

        snprintf(hex, sizeof(hex), "0x%" PRIx64, code->config[i]);
        put(writer, list, NULL, cJSON_CreateString(hex));
    }
    return list;
}

static void put_indices(Writer *writer, cJSON *parent, const char *key, const Indices *indices)
{
    cJSON *list = put(writer, parent, key, cJSON_CreateArray());

    FOR_EACH(index, *indices)
        put_number(writer, list, NULL, (double)*index);
}

static void put_model(Writer *writer, cJSON *object, const PmuModel *model)
{
    const PmuMeasure *measure = &model->measure;

    put_indices(writer, object, "types", &model->types);
    put_number(writer, object, "general_counters", measure->capacity.general);
    put_number(writer, object, "held_counters", measure->capacity.held);
    put_number(writer, object, "cycles_held", measure->capacity.cycles_held);
    put_number(writer, object, "largest_group", measure->largest_group);
    put_number(writer, object, "refused_flags", model->refused_flags);
    put_number(writer, object, "paired_classes", model->paired_classes);
    put_code(writer, object, "filler", &measure->filler);
    put_code(writer, object, "cycles", &measure->cycles);
    put_code(writer, object, "slots", &model->slots);
    put_indices(writer, object, "registers", &model->registers);

    cJSON *list = put(writer, object, "limits", cJSON_CreateArray());
    FOR_EACH(limit, model->limits)
        put_indices(writer, list, NULL, &(Indices){ (size_t[]){ limit->classes, limit->n }, 2, 2 });
    list = put(writer, object, "events", cJSON_CreateArray());
    FOR_EACH(event, model->events) {
        cJSON *fields = put_code(writer, list, NULL, &event->code);
        const int more[] = { event->refusal, event->class_id, event->register_kind, event->needs_slots };

        for (size_t i = 0; i < ELEMENTS(more); i++)
            put_number(writer, fields, NULL, more[i]);
    }
}

char *capture_print(const Capture *capture)
{
    cJSON *root = cJSON_CreateObject();
    Writer writer = { false };

    put_number(&writer, root, VERSION_KEY, VERSION);
    put_number(&writer, root, "descriptor_limit", (double)MIN(capture->descriptor_limit, (size_t)INT_MAX));
    put(&writer, root, "bpf_refusal", cJSON_CreateString(capture->bpf_refusal));
    put_number(&writer, root, "bpf_lacks_times", capture->bpf_lacks_times);

    cJSON *files = put(&writer, root, "files", cJSON_CreateObject());
    FOR_EACH(file, capture->snapshot.files) {
        cJSON *text =
            put(&writer, files, file->path, file->text ? cJSON_CreateString(file->text) : cJSON_CreateNull());

        if (cJSON_IsString(text))
            text_repair_utf8(text->valuestring);
    }
    cJSON *pmus = put(&writer, root, "pmus", cJSON_CreateArray());
    FOR_EACH(model, capture->models.all)
        put_model(&writer, put(&writer, pmus, NULL, cJSON_CreateObject()), model);

    char *text = writer.failed ? NULL : cJSON_Print(root);
    cJSON_Delete(root);
    return text;
}

/* After the first fault it yields harmless values. */
typedef struct Parser {
    Arena *arena;
    const cJSON *fault; /* the value that is wrong, or that lacks something */
    bool lacks_memory;
} Parser;

static const cJSON *member(Parser *parser, const cJSON *parent, const char *key,
                           cJSON_bool (*is_right)(const cJSON *))
{
    const cJSON *item = cJSON_GetObjectItemCaseSensitive(parent, key);

    if (is_right(item) && (!cJSON_IsArray(item) || cJSON_GetArraySize(item) <= LIST_LIMIT))
        return item;
    parser->fault = parser->fault ?: item ?: parent;
    return NULL;
}

static int64_t take_whole(Parser *parser, const cJSON *parent, const cJSON *item, double least, double most)
{
    double number = cJSON_GetNumberValue(item);

    if (number >= least && number <= most && number == floor(number))
        return (int64_t)number;
    parser->fault = parser->fault ?: item ?: parent;
    return (int64_t)least;
}

static unsigned take_member(Parser *parser, const cJSON *object, const char *key, double most)
{
    return (unsigned)take_whole(parser, object, cJSON_GetObjectItemCaseSensitive(object, key), 0, most);
}

static int64_t take_item(Parser *parser, const cJSON *list, int index, double least, double most)
{
    return take_whole(parser, list, cJSON_GetArrayItem(list, index), least, most);
}

static EventCode take_code(Parser *parser, const cJSON *list)
{
    EventCode code = { .type = (uint32_t)take_item(parser, list, 0, 0, UINT32_MAX) };

    for (int i = 0; i < PMU_CONFIGS; i++)
        if (text_to_u64(cJSON_GetStringValue(cJSON_GetArrayItem(list, 1 + i)) ?: "", &code.config[i]) < 0)
            parser->fault = parser->fault ?: list;
    return code;
}

static void take_indices(Parser *parser, const cJSON *object, const char *key, Indices *indices)
{
    const cJSON *list = member(parser, object, key, cJSON_IsArray), *item;

    cJSON_ArrayForEach(item, list)
        parser->lacks_memory |=
            array_push(parser->arena, indices, (size_t)take_whole(parser, list, item, 0, UINT32_MAX)) < 0;
}

static PmuModel take_model(Parser *parser, const cJSON *object)
{
    PmuModel model = { .refused_flags = take_member(parser, object, "refused_flags", UINT32_MAX),
                       .paired_classes = take_member(parser, object, "paired_classes", UINT32_MAX) };
    PmuMeasure *measure = &model.measure;
    const cJSON *limits = member(parser, object, "limits", cJSON_IsArray),
                *events = member(parser, object, "events", cJSON_IsArray), *item;

    take_indices(parser, object, "types", &model.types);
    take_indices(parser, object, "registers", &model.registers);
    measure->capacity.general = take_member(parser, object, "general_counters", GROUP_LIMIT);
    measure->capacity.held =
        take_member(parser, object, "held_counters", MAX(measure->capacity.general, 1U) - 1);
    measure->capacity.cycles_held = take_member(parser, object, "cycles_held", 1);
    measure->largest_group = take_member(parser, object, "largest_group", GROUP_LIMIT);
    measure->filler = take_code(parser, member(parser, object, "filler", cJSON_IsArray));
    measure->cycles = take_code(parser, member(parser, object, "cycles", cJSON_IsArray));
    model.slots = take_code(parser, member(parser, object, "slots", cJSON_IsArray));

    cJSON_ArrayForEach(item, limits) {
        CounterLimit limit = { (uint32_t)take_item(parser, item, 0, 0, UINT32_MAX),
                               (unsigned)take_item(parser, item, 1, 1, GROUP_LIMIT) };

        parser->lacks_memory |= array_push(parser->arena, &model.limits, limit) < 0;
    }
    cJSON_ArrayForEach(item, events) {
        KnownEvent event = {
            take_code(parser, item),
            (int)take_item(parser, item, CODE_FIELDS, 0, HIGHEST_ERRNO),
            (int)take_item(parser, item, CODE_FIELDS + 1, NO_CLASS, CLASS_LIMIT - 1),
            (int)take_item(parser, item, CODE_FIELDS + 2, NO_REGISTER,
                           (double)MIN(model.registers.n, (size_t)REGISTER_KIND_LIMIT) - 1),
            take_item(parser, item, CODE_FIELDS + 3, 0, 1),
        };

        parser->lacks_memory |= array_push(parser->arena, &model.events, event) < 0;
    }
    return model;
}

static void take_capture(Parser *parser, Capture *capture, const cJSON *root)
{
    const cJSON *files = member(parser, root, "files", cJSON_IsObject),
                *pmus = member(parser, root, "pmus", cJSON_IsArray), *item;

    capture->descriptor_limit = take_member(parser, root, "descriptor_limit", INT_MAX);
    capture->bpf_lacks_times = take_member(parser, root, "bpf_lacks_times", 1);
    capture->bpf_refusal = cJSON_GetStringValue(member(parser, root, "bpf_refusal", cJSON_IsString));
    parser->lacks_memory |= arena_adopt(parser->arena, &capture->bpf_refusal) < 0;
    cJSON_ArrayForEach(item, files) {
        if (!cJSON_IsString(item) && !cJSON_IsNull(item))
            parser->fault = parser->fault ?: item;
        parser->lacks_memory |=
            snapshot_add(&capture->snapshot, item->string, cJSON_GetStringValue(item)) < 0;
    }
    snapshot_seal(&capture->snapshot);
    cJSON_ArrayForEach(item, pmus) {
        PmuModel model = take_model(parser, item);

        parser->lacks_memory |= array_push(parser->arena, &capture->models.all, model) < 0;
    }
}

int capture_read(Capture *capture, const char *path, Error *error)
{
    CLEANUP(json_file_done) JsonFile file = { 0 };
    Parser parser = { .arena = &capture->snapshot.arena };

    int r = json_file_read_text(&file, path, FILE_LIMIT, error) ?: json_file_parse(&file, error);
    if (r < 0)
        return is_shortage(r) ? r : -EINVAL;

    double version = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(file.root, VERSION_KEY));
    if (isnan(version))
        return error_set(error, -EINVAL, "%s is not a capture; make one with 'perfstatctl capture -o FILE'",
                         path);
    if (version != VERSION)
        return error_set(error, -EINVAL,
                         "%s is a capture of version %g, and this release reads only version %d", path,
                         version, VERSION);

    take_capture(&parser, capture, file.root);
    if (parser.fault)
        return error_set(error, -EINVAL, "%s:%u: %.100s is damaged or incomplete; capture the host again",
                         path, json_line(parser.fault), parser.fault->string ?: "this part");
    return parser.lacks_memory ? -ENOMEM : 0;
}
