#include "core/meter/ledger.h"

#include "core/base/text.h"

void ledger_done(Ledger *ledger)
{
    FOR_EACH(account, ledger->accounts)
        free((*account)->totals);
    arena_done(&ledger->arena);
    *ledger = (Ledger){ 0 };
}

int ledger_enter_place(Ledger *ledger, const Place *place, size_t n, size_t *index)
{
    for (size_t i = 0; i < n; i++) {
        Place *known = &ledger->places.items[(*index + i) % n];
        if (place_equal(known, place)) {
            *known = *place;
            *index = (*index + i) % n;
            return 0;
        }
    }
    *index = ledger->places.n;
    return array_push(&ledger->arena, &ledger->places, *place);
}

static Account *find_or_add(Ledger *ledger, const char *event, const char *pmu)
{
    FOR_EACH(account, ledger->accounts)
        if (text_equal((*account)->event, event) && text_equal((*account)->pmu, pmu))
            return *account;

    Account *account = arena_copy(&ledger->arena, &(Account){ event, pmu, NULL, 0 }, 1, sizeof(*account));
    if (!account || arena_adopt(&ledger->arena, &account->event) < 0 ||
        arena_adopt(&ledger->arena, &account->pmu) < 0)
        return NULL;
    return array_push(&ledger->arena, &ledger->accounts, account) < 0 ? NULL : account;
}

int ledger_open_account(Ledger *ledger, const char *event, const char *pmu, Account **out)
{
    Account *account = find_or_add(ledger, event, pmu);
    if (!account)
        return -ENOMEM;

    if (account->n_totals < ledger->places.n) {
        Total *totals = reallocarray(account->totals, ledger->places.n, sizeof(*totals));
        if (!totals)
            return -ENOMEM;
        memset(totals + account->n_totals, 0, (ledger->places.n - account->n_totals) * sizeof(*totals));
        account->totals = totals;
        account->n_totals = ledger->places.n;
    }
    *out = account;
    return 0;
}

void ledger_zero(Ledger *ledger)
{
    FOR_EACH(account, ledger->accounts)
        for (size_t i = 0; i < (*account)->n_totals; i++)
            (*account)->totals[i].count = (*account)->totals[i].observed_seconds = 0;
}
