/*
 * The annex "cgroups" of the saved state:
 *
 *   accounts:  count, then each: event, PMU
 *   cgroups:   count, then each: path, CPU seconds, then for each account: count, observed seconds
 */
#include "core/source/cgroups/cgroups.h"

void cgroups_save(const Cgroups *cgroups, Buffer *state)
{
    const Meter *meter = &cgroups->meter;

    if (cgroups->n == 0)
        return;
    WORDS_PUT(state, meter->accounts.n);
    FOR_EACH(account, meter->accounts) {
        words_put_text(state, account->event);
        words_put_text(state, account->pmu);
    }

    WORDS_PUT(state, cgroups->n);
    FOR_EACH_CGROUP(cgroup, cgroups) {
        const Usage *usage = cgroup->usage;

        words_put_text(state, cgroup->path);
        WORDS_PUT_AMOUNTS(state, usage->cpu_seconds);
        for (size_t i = 0; i < meter->accounts.n; i++)
            WORDS_PUT_AMOUNTS(state, usage->totals[i].count, usage_observed_seconds(usage, meter, i));
    }
}

int cgroups_restore(Cgroups *cgroups, WordReader *reader)
{
    size_t n_accounts = words_take_count(reader);
    for (size_t i = 0, index; i < n_accounts && !reader->damaged; i++) {
        const char *event = words_take_text(reader), *pmu = words_take_text(reader);

        if (meter_open_account(&cgroups->meter, event, pmu, &index) < 0)
            return -ENOMEM;
        reader->damaged |= index != i;
    }

    for (size_t n = words_take_count(reader); n > 0 && !reader->damaged; n--) {
        const char *path = words_take_text(reader);
        if (*path != '/')
            return -EBADMSG;
        Cgroup *cgroup = cgroups_add(cgroups, path);
        if (!cgroup)
            return -ENOMEM;

        cgroup->usage->cpu_seconds = words_take_amount(reader);
        for (size_t i = 0; i < n_accounts; i++) {
            cgroup->usage->totals[i].count = words_take_amount(reader);
            cgroup->usage->totals[i].earlier_seconds = words_take_amount(reader);
        }
    }
    return reader->damaged ? -EBADMSG : 0;
}
