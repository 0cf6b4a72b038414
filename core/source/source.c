#include "core/source/source.h"

#include "core/base/text.h"
#include "core/meter/state.h"

void source_set_note(Source *source, const char *note, bool lacking)
{
    if (*note && !text_equal(note, source->note.message))
        source_log(source, lacking ? LOG_WARNING : LOG_INFO, "%s", note);
    error_format(&source->note, "%s", note);
    source->lacking = lacking;
}

int sources_add(Sources *sources, Source *source)
{
    assert(sources->n < ELEMENTS(sources->items));
    if (!source)
        return -ENOMEM;
    sources->items[sources->n++] = source;
    return 0;
}

void sources_done(Sources *sources)
{
    while (sources->n > 0) {
        Source *source = sources->items[--sources->n];

        if (source->kind->free)
            source->kind->free(source);
    }
}

int sources_start(Sources *sources, const SourceSetup *setup)
{
    int shortage = 0;

    for (size_t i = 0; i < sources->n; i++) {
        Source *source = sources->items[i];

        int r = source->kind->start ? source->kind->start(source, setup) : 0;
        if (r < 0)
            shortage = r;
    }
    return shortage;
}

void sources_read(Sources *sources)
{
    for (size_t i = 0; i < sources->n; i++)
        sources->items[i]->kind->read(sources->items[i]);
}

void sources_reset(Sources *sources)
{
    for (size_t i = 0; i < sources->n; i++)
        if (sources->items[i]->kind->reset)
            sources->items[i]->kind->reset(sources->items[i]);
}

int sources_report(Sources *sources, Frame *frame)
{
    for (size_t i = 0; i < sources->n; i++) {
        Source *source = sources->items[i];

        int r = source->kind->report(source, frame);
        if (r == 0 && source->note.message[0])
            r = strings_add(&frame->arena, &frame->health.notes, source->note.message);
        if (r == 0 && source->note.message[0] && source->lacking)
            r = strings_add(&frame->arena, &frame->health.faults, source->note.message);
        if (r < 0)
            return r;
    }
    return 0;
}

int sources_save(Sources *sources, uint64_t sequence, Buffer *state)
{
    state_begin(state, sequence);
    for (size_t i = 0; i < sources->n; i++) {
        Source *source = sources->items[i];
        if (!source->kind->save)
            continue;

        size_t start = state_begin_section(state, source->kind->name);
        source->kind->save(source, state);
        state_end_section(state, start);
    }
    return state_finish(state);
}

int sources_restore(Sources *sources, const Buffer *state, Error *error)
{
    int result = 0;

    for (size_t i = 0; i < sources->n; i++) {
        Source *source = sources->items[i];
        WordReader section;

        if (!source->kind->restore || !state_find_section(state, source->kind->name, &section))
            continue;
        int r = source->kind->restore(source, &section);
        if (is_shortage(r))
            return r;
        if (r < 0)
            result = error_set(error, -EBADMSG, "some of the saved totals of %s cannot be used",
                               source->kind->name);
    }
    return result;
}
