#include "core/subject/fields.h"

static void add(Fields *fields, Field field)
{
    assert(fields->n < ELEMENTS(fields->items));
    fields->items[fields->n++] = field;
}

static void add_text(Fields *fields, const char *name, const char *text)
{
    add(fields, (Field){ .name = name, .type = FIELD_TEXT, .text = text ? text : "" });
}

static void add_number(Fields *fields, const char *name, int number)
{
    add(fields, (Field){ .name = name, .type = FIELD_NUMBER, .number = number });
}

static void add_flag(Fields *fields, const char *name, bool flag)
{
    add(fields, (Field){ .name = name, .type = FIELD_FLAG, .number = flag });
}

/* A cgroup or a process that is taken at one place goes by that place. A thread always goes by its own id. */
static void add_scope(Fields *fields, const Subject *subject)
{
    const Place *place = &subject->place;
    bool is_at_place = place->scope != SCOPE_SYSTEM;

    if (is_at_place && subject->kind != SUBJECT_THREAD) {
        add_text(fields, "scope", scope_name(place->scope));
        add_number(fields, "id", place->id);
        return;
    }
    add_text(fields, "scope", subject_scope(subject));
    add_number(fields, "id", subject_id(subject));
    if (is_at_place)
        add_number(fields, scope_name(place->scope), place->id);
}

/* The ids of dies and cores repeat in each socket. */
static void add_place(Fields *fields, const Place *place, FieldUse use)
{
    if (place->scope == SCOPE_DIE || place->scope == SCOPE_CORE)
        add_number(fields, "socket", place->socket);
    if (place->scope == SCOPE_CORE)
        add_number(fields, "die", place->die);
    if (place->scope == SCOPE_DIE || (place->scope != SCOPE_SYSTEM && use != FOR_VALUES))
        add_number(fields, scope_name(place->scope), place->id);
}

static void add_cgroup(Fields *fields, const Subject *subject, FieldUse use)
{
    add_text(fields, "cgroup", subject->name);
    if (use == FOR_VALUES)
        return;
    add_text(fields, "unit", subject->unit);
    add_text(fields, "pod_uid", subject->pod_uid);
    add_text(fields, "container_id", subject->container_id);
    add_flag(fields, "nested", subject->nested);
}

static void add_task(Fields *fields, const Subject *subject, FieldUse use)
{
    bool id_is_pid =
        use == FOR_VALUES && subject->kind == SUBJECT_PROCESS && subject->place.scope == SCOPE_SYSTEM;

    if (!id_is_pid)
        add_number(fields, "pid", subject->pid);
    add_text(fields, "comm", subject->name);
}

Fields subject_fields(const Subject *subject, FieldUse use)
{
    Fields fields = { .n = 0 };

    if (use == FOR_VALUES)
        add_scope(&fields, subject);
    if (subject->kind == SUBJECT_CGROUP)
        add_cgroup(&fields, subject, use);
    else if (subject->kind != SUBJECT_PLACE)
        add_task(&fields, subject, use);

    if (use == FOR_LISTING) {
        add_flag(&fields, "removed", subject->removed);
        add_flag(&fields, "partly_measured", subject->partly_measured);
    }
    if (use == FOR_VALUES && subject->user_only)
        add_flag(&fields, "user_only", true);
    if (use == FOR_VALUES && subject->partly_measured)
        add_flag(&fields, "partly_measured", true);
    add_place(&fields, &subject->place, use);
    return fields;
}
