/* What the files that word a diagnosis share. */
#pragma once

#include "core/base/buffer.h"
#include "core/diagnose/explain.h"

/* Each text is put together in the buffer, and then moved to the arena. */
typedef struct Writer {
    const Diagnosis *diagnosis;
    Wording wording;
    Arena *arena;
    Buffer text;
    bool failed;
} Writer;

static inline const char *take_text(Writer *writer)
{
    const char *copy = buffer_text(&writer->text) ? arena_strdup(writer->arena, writer->text.data) : NULL;

    buffer_clear(&writer->text);
    if (copy)
        return copy;
    writer->failed = true;
    return "";
}

static inline void take_into(Writer *writer, Strings *list)
{
    const char *text = take_text(writer);

    if (array_push(writer->arena, list, text) < 0)
        writer->failed = true;
}

/* explain_causes.c */
void write_verdict(Writer *writer);
void write_culprits(Writer *writer, Verdict cause);
void write_delays(Writer *writer);
void list_evidence(Writer *writer, Strings *evidence);

/* explain_advice.c. NULL if the next step is to find the code. */
const char *advise(const Diagnosis *diagnosis);
