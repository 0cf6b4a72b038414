/* The method that gives the answer of perfstatctl why, from the daemon's window. */
#include "core/diagnose/explain.h"
#include "daemon/collector/bus/filter.h"
#include "daemon/collector/bus/rows.h"
#include "daemon/common/bus_names.h"

static void add_sentences(Rows *rows, const char *key, const Strings *sentences)
{
    row_begin_list(rows, key, "as");
    FOR_EACH(sentence, *sentences) {
        rows_count(rows, *sentence, 0);
        TRY(rows, bus_append_text(rows->reply, *sentence));
    }
    row_end_list(rows);
}

static void add_answer(Rows *rows, const Diagnosis *diagnosis)
{
    CLEANUP(arena_done) Arena arena = { 0 };
    Explanation words;

    int r = diagnosis_explain(diagnosis, NULL, &arena, &words);
    TRY(rows, r);
    if (r < 0)
        return;

    row_open(rows);
    row_add_text(rows, "verdict", verdict_name(diagnosis->verdict));
    row_add_text(rows, "summary", words.verdict);
    add_sentences(rows, "evidence", &words.evidence);
    add_sentences(rows, "sufferers", &words.sufferers);
    add_sentences(rows, "not_looked_at", &words.not_looked_at);
    row_add_text(rows, "next", words.next_step);
    row_end(rows);
}

int method_get_diagnosis(sd_bus_message *call, void *object, sd_bus_error *error)
{
    CLEANUP(frame_unrefp) Frame *frame = NULL;
    const char *cgroup;
    uint64_t usec;

    int r = sd_bus_message_read(call, "st", &cgroup, &usec);
    if (r < 0)
        return r;

    FrameRequest request = {
        .length = bus_length_or_window(usec),
        .scopes = SCOPE_BIT(SCOPE_SYSTEM),
        .cgroups = *cgroup != '\0',
        .columns = true,
        .all_cgroups = true,
    };
    r = bus_get_frame(object, request, &frame);
    if (r < 0)
        return r;

    Subject subject = { .kind = SUBJECT_PLACE };
    if (*cgroup)
        subject = (Subject){ .kind = SUBJECT_CGROUP, .name = cgroup };
    if (*cgroup && !column_table_find(&frame->columns, &subject))
        return bus_fail(error, BUS_ERROR("NotCounted"), "no account is kept of the cgroup '%.200s'", cgroup);

    Diagnosis diagnosis = diagnose(frame, &subject);
    Rows rows = rows_begin(call, object);
    if (!diagnosis.blind_spots.delays)
        add_answer(&rows, &diagnosis);
    return rows_send(&rows);
}
