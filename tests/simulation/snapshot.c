#include "tests/simulation/snapshot.h"

#include "core/base/text.h"
#include "core/source/cpus/internal.h"

static void take_values(Snapshot *snapshot, Frame *frame, const Table *table)
{
    const Plan *plan = snapshot->plan;

    snapshot->metrics = arena_copy(&frame->arena, table->metrics, plan->metrics.n, sizeof(MetricState));
    REQUIRE(snapshot->metrics, "no memory");
    for (size_t i = 0; i < plan->metrics.n; i++) {
        if (!table->metrics[i].values)
            continue;
        MetricValue *values = snapshot->metrics[i].values =
            arena_new(&frame->arena, MetricValue, table->n_rows);
        REQUIRE(values, "no memory");
        for (size_t row = 0; row < table->n_rows; row++)
            if (table->rows[row].place != NO_INDEX)
                values[table->rows[row].place] = table->metrics[i].values[row];
    }
}

static bool is_served(const Table *table, const char *event, const Place *place, Total total)
{
    FOR_EACH(column, table->totals)
        for (size_t row = 0; row < table->n_rows && text_equal(column->event, event); row++) {
            if (!place_equal(&table->rows[row].subject.place, place) || isnan(column->totals[row].count))
                continue;
            REQUIRE(column->totals[row].count == total.count, "%s is served with another total than is kept",
                    event);
            return true;
        }
    return false;
}

static void take_totals(Snapshot *snapshot, const Table *table, const Ledger *ledger, const LedgerRow *row)
{
    size_t place = snapshot->n_places++;

    REQUIRE(place < MOST_PLACES, "the ledger grows");
    snapshot->places[place] = row->subject.place;
    for (size_t account = 0; account < ledger->accounts.n; account++)
        for (int event = 0; event < N_EVENTS; event++) {
            Total total = row->totals[account];

            if (!text_equal(ledger->accounts.items[account].event, event_name(event)) || isnan(total.count))
                continue;
            snapshot->totals[event][place] = total;
            snapshot->served[event] |= (Mask)is_served(table, event_name(event), &row->subject.place, total)
                                       << place;
        }
}

void snapshot_take(Snapshot *snapshot, Engine *engine)
{
    Frame *frame = frame_new(&(FrameRequest){ .length = WHOLE_WINDOW, .scopes = ALL_SCOPES, .totals = true });

    REQUIRE(frame && engine_report(engine, frame) == 0, "no memory");
    const Table *table = frame_table(frame, SUBJECT_PLACE);
    frame_unref(snapshot->frame);
    plan_unref(snapshot->plan);
    *snapshot = (Snapshot){ .frame = frame,
                            .plan = plan_ref(engine_plan(engine)),
                            .duration = (uint64_t)table->rows[0].duration };
    take_values(snapshot, frame, table);
    FOR_EACH_LEDGER_ROW(row, &engine->ledger)
        take_totals(snapshot, table, &engine->ledger, row);
}
