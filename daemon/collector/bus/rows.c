#include "daemon/collector/bus/rows.h"

#include "core/base/text.h"
#include "daemon/common/bus_names.h"

/* The system bus takes 32 MiB. */
enum { REPLY_LIMIT = 31 << 20, ALIGNMENT = 8 };

void rows_count(Rows *rows, const char *text, size_t more)
{
    rows->size += roundup(strlen(text) + ALIGNMENT, ALIGNMENT) + roundup(more, ALIGNMENT);
    TRY(rows, rows->size > REPLY_LIMIT ? -EMSGSIZE : 0);
}

Rows rows_begin(sd_bus_message *call, BusObject *object)
{
    Rows rows = { .call = call, .backlog = &object->backlog };

    TRY(&rows, backlog_admits(rows.backlog, call) ? 0 : -EBUSY);
    TRY(&rows, sd_bus_message_new_method_return(call, &rows.reply));
    TRY(&rows, sd_bus_message_open_container(rows.reply, 'a', "a{sv}"));
    return rows;
}

void row_add_text(Rows *rows, const char *key, const char *text)
{
    if (rows->result < 0)
        return;

    CLEANUP(freep) char *valid = strdup(text ?: "");
    rows_count(rows, key, strlen(text ?: "") + ALIGNMENT);
    if (valid)
        text_repair_utf8(valid);
    TRY(rows, valid ? sd_bus_message_append(rows->reply, "{sv}", key, "s", valid) : -ENOMEM);
}

void row_add_subject(Rows *rows, const Subject *subject, FieldUse use)
{
    Fields fields = subject_fields(subject, use);

    for (const Field *field = fields.items; field < fields.items + fields.n; field++) {
        if (field->type == FIELD_TEXT)
            row_add_text(rows, field->name, field->text);
        else
            row_add(rows, field->name, field->type == FIELD_FLAG ? "b" : "i", field->number);
    }
}

void row_open(Rows *rows)
{
    rows_count(rows, "", 0);
    TRY(rows, sd_bus_message_open_container(rows->reply, 'a', "{sv}"));
}

void row_begin(Rows *rows, const char *key, const char *name, const char *pmu)
{
    row_open(rows);
    row_add_text(rows, key, name);
    if (pmu)
        row_add_text(rows, "pmu", pmu);
}

void row_end(Rows *rows)
{
    TRY(rows, sd_bus_message_close_container(rows->reply));
}

int rows_send(Rows *rows)
{
    TRY(rows, sd_bus_message_close_container(rows->reply));
    if (rows->result >= 0)
        backlog_note_answer(rows->backlog, rows->call, rows->size);
    TRY(rows, sd_bus_send(NULL, rows->reply, NULL));
    sd_bus_message_unref(rows->reply);
    if (rows->result == -EBUSY)
        return sd_bus_reply_method_errorf(rows->call, BUS_ERROR("Limit"),
                                          "too many answers are unread; wait for them first");
    if (rows->result == -EMSGSIZE)
        return sd_bus_reply_method_errorf(rows->call, BUS_ERROR("Limit"),
                                          "the answer would be over %d MiB, which is too large for the bus",
                                          REPLY_LIMIT >> 20);
    return rows->result < 0 ? rows->result : 1;
}

void row_begin_list(Rows *rows, const char *key, const char *type)
{
    rows_count(rows, key, strlen(type) + 1 + sizeof(uint64_t));
    TRY(rows, sd_bus_message_open_container(rows->reply, 'e', "sv"));
    TRY(rows, sd_bus_message_append(rows->reply, "s", key));
    TRY(rows, sd_bus_message_open_container(rows->reply, 'v', type));
    TRY(rows, sd_bus_message_open_container(rows->reply, 'a', type + 1));
}

void row_end_list(Rows *rows)
{
    for (int open = 0; open < 3; open++)
        TRY(rows, sd_bus_message_close_container(rows->reply));
}
