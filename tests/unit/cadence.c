#include "core/session/cadence.h"

#include "tests/unit/fixture.h"

TestSuite(cadence, .init = fixture_begin, .fini = fixture_end);

Test(cadence, lateness_does_not_add_up_and_a_stall_brings_no_burst)
{
    Cadence cadence = { 0 };

    cadence_start(&cadence, 0, SECOND / 2, SECOND, 1);
    for (int i = 0; i < 100; i++)
        cadence_advance(&cadence, cadence_deadline(&cadence) + 30 * MILLISECOND);
    cr_expect_eq(cadence_deadline(&cadence), 100 * SECOND + SECOND / 2);

    cadence_advance(&cadence, 160 * SECOND);
    cr_expect_eq(cadence_deadline(&cadence), 160 * SECOND + SECOND / 2);
    cr_expect_eq(cadence.missed, 59);
}

Test(cadence, turns_that_a_stall_has_made_overdue_are_not_rushed)
{
    Cadence cadence = { 0 };

    rig_apply("{\"events\": \"r1,r2\", \"counter_budget\": 1}");
    cadence_start(&cadence, 0, SECOND, SECOND, engine_turns(rig.engine));
    cr_expect_not(cadence_advance(&cadence, MINUTE));
    cr_expect_eq(cadence_deadline(&cadence), MINUTE + SECOND / 4);
    cr_expect(cadence_advance(&cadence, MINUTE + SECOND / 4));
    cr_expect_eq(cadence_deadline(&cadence), MINUTE + SECOND / 2);
}
