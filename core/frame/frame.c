#include "core/frame/frame.h"

#include "core/base/duration.h"

Frame *frame_new(const FrameRequest *request)
{
    Frame *frame = calloc(1, sizeof(*frame));
    if (!frame)
        return NULL;

    frame->references = 1;
    frame->request = *request;
    return frame;
}

Frame *frame_ref(Frame *frame)
{
    frame->references++;
    return frame;
}

static void release_schemas(Frame *frame)
{
    FOR_EACH(table, frame->tables)
        schema_unref((*table)->schema);
    schema_unref(frame->schema);
}

void frame_unref(Frame *frame)
{
    if (!frame || --frame->references > 0)
        return;
    release_schemas(frame);
    arena_done(&frame->arena);
    free(frame);
}

void frame_clear(Frame *frame, const FrameRequest *request)
{
    assert(frame->references == 1);
    release_schemas(frame);
    arena_clear(&frame->arena);
    *frame = (Frame){ .arena = frame->arena, .references = 1, .request = *request };
}

Table *frame_add_table(Frame *frame, const Schema *schema, SubjectKind kind, size_t n_rows)
{
    Arena *arena = &frame->arena;
    Table *table = arena_new(arena, Table, 1);

    if (!table || array_push(arena, &frame->tables, table) < 0)
        return NULL;
    *table = (Table){
        .schema = schema_ref(schema),
        .kind = kind,
        .n_rows = n_rows,
        .rows = arena_new(arena, TableRow, n_rows),
        .estimates = arena_new(arena, Estimate *, schema->n_inputs),
    };
    Estimate *all = arena_new(arena, Estimate, schema->n_inputs * n_rows);
    if (!table->rows || !table->estimates || !all)
        return NULL;
    for (size_t input = 0; input < schema->n_inputs; input++)
        table->estimates[input] = all + input * n_rows;
    return table;
}

const Table *frame_table(const Frame *frame, SubjectKind kind)
{
    FOR_EACH(table, frame->tables)
        if ((*table)->kind == kind)
            return *table;
    return NULL;
}

double table_age(const Table *table)
{
    return (double)(monotonic_now() - table->sampled_at) / SECOND;
}
