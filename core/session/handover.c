/* What a service gives to the next process, and takes from the last: its totals, and its open counters. */
#include "core/session/internal.h"

int session_save(Session *session, uint64_t sequence, Buffer *state)
{
    return sources_save(&session->sources, sequence, state);
}

int session_restore(Session *session, const Buffer *state, Error *error)
{
    assert(!session->setup.plan);
    return sources_restore(&session->sources, state, error);
}

bool session_is_volatile(const Session *session)
{
    for (size_t i = 0; i < session->sources.n; i++) {
        const Source *source = session->sources.items[i];

        if (source->is_volatile || (source->kind->columns && !source->is_off))
            return true;
    }
    return false;
}

void session_list_counters(const Session *session, Buffer *fds)
{
    engine_list_descriptors(session->engine, fds);
}

void session_set_hands_over(Session *session, bool hands_over)
{
    engine_set_hands_over(session->engine, hands_over);
}

int session_claim_counters(Session *session, int *fds, size_t n)
{
    assert(!session->setup.plan);
    return engine_claim_descriptors(session->engine, fds, n);
}

size_t session_count_groups(const Session *session)
{
    if (session->setup.plan)
        return session->setup.plan->groups.n;
    return engine_count_inherited(session->engine);
}
