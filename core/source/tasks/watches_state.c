/*
 * The section "watches" of the saved state has, for each process that is still running:
 *
 *   pid, the time of its birth, its name, a count, so many names of metrics, its ledger
 */
#include <stdio.h>

#include "core/source/tasks/watches.h"

void watches_save(Source *source, Buffer *out)
{
    FOR_EACH_WATCH(watch, (Watches *)source) {
        Tracker *tracker = watch->tracker;

        if (watch->ended_at != 0)
            continue;
        WORDS_PUT(out, tracker->process.pid, tracker->born);
        words_put_text(out, tracker->comm);
        WORDS_PUT(out, watch->metrics.n);
        FOR_EACH(name, watch->metrics)
            words_put_text(out, *name);
        usage_set_post(&tracker->usages);
        ledger_save(&tracker->usages.ledger, out);
    }
}

static int copy_totals(Tracker *tracker, const Ledger *saved)
{
    const LedgerRow *from = TAILQ_FIRST(&saved->rows);
    LedgerRow *to = tracker->usage->totals;

    for (size_t i = 0, account; from && i < saved->accounts.n; i++) {
        if (ledger_open_account(&tracker->usages.ledger, saved->accounts.items[i].event,
                                saved->accounts.items[i].pmu, &account) < 0)
            return -ENOMEM;
        to->totals[account] = from->totals[i];
    }
    to->cpu_seconds = from ? from->cpu_seconds : 0;
    return 0;
}

static int restore_watch(Watches *watches, WordReader *section)
{
    CLEANUP(ledger_done) Ledger ledger = { 0 };
    CLEANUP(arena_done) Arena arena = { 0 };
    pid_t pid = (pid_t)words_take(section, INT_MAX);
    uint64_t born = words_take(section, UINT64_MAX);
    const char *comm = words_take_text(section);
    Strings metrics = { 0 };
    Watch *watch;

    for (size_t n = words_take_count(section); n > 0 && !section->damaged; n--)
        if (strings_add(&arena, &metrics, words_take_text(section)) < 0)
            return -ENOMEM;
    int r = ledger_restore(&ledger, section);
    if (r < 0)
        return r;

    /* The process may have exited meanwhile, and its pid may be another's. */
    r = watches_add_saved(watches, pid, &watch);
    if (r < 0)
        return is_shortage(r) ? r : 0;
    if (watch->tracker->born != born) {
        watches_remove(watches, pid);
        return 0;
    }

    snprintf(watch->tracker->comm, sizeof(watch->tracker->comm), "%s", comm);
    watch->metrics = metrics;
    SWAP(watch->arena, arena);
    return copy_totals(watch->tracker, &ledger);
}

int watches_restore(Source *source, WordReader *section)
{
    int r = 0;

    for (size_t n = 0; r >= 0 && section->at < section->end && n < 2 * (size_t)WATCH_LIMIT; n++)
        r = restore_watch((Watches *)source, section);
    return r;
}
