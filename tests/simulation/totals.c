/* The rules for counters. */
#include "tests/simulation/audit.h"

enum { MOST_RATE = MOST_LOAD * 11 }; /* events a nanosecond */

/* Fills in what each place has gained since the last call. */
static void take_gains(Audit *audit, const Snapshot *snapshot, int event, Total gains[MOST_PLACES])
{
    for (size_t place = 0; place < MOST_PLACES; place++) {
        Total now = snapshot->totals[event][place];
        Total *seen = &audit->totals[event][place];

        REQUIRE(isfinite(now.count) && now.count >= seen->count && isfinite(now.observed_seconds) &&
                    now.observed_seconds >= seen->observed_seconds,
                "%s at place %zu went from %.17g in %.17g s to %.17g in %.17g s", event_name(event), place,
                seen->count, seen->observed_seconds, now.count, now.observed_seconds);
        gains[place] = (Total){ now.count - seen->count, now.observed_seconds - seen->observed_seconds };
        audit->noise = MAX(audit->noise, 1e-14 * (now.count + now.observed_seconds * SECOND * MOST_RATE));
        *seen = now;
    }
}

/* As the manual has it. */
enum { MOST_SCALING = 1000 };

static bool is_undisturbed(int cpu)
{
    return world.cpus[cpu].shaken == 0 && !world.cpus[cpu].truth.began_with_dead_groups;
}

static void check_cpu(Audit *audit, int event, int cpu, Total gain)
{
    const Truth *truth = &world.cpus[cpu].truth;
    double weight = event_weight(event, cpu), observed = gain.observed_seconds * SECOND, noise = audit->noise;
    const char *name = event_name(event);

    if (!HAS(audit->cpus, cpu) || !HAS(audit->choices.events, event) || !HAS(truth->ran, event)) {
        REQUIRE(gain.count == 0 && observed == 0, "%s did not run on CPU %d, but gained %.0f in %.0f ns",
                name, cpu, gain.count, observed);
        return;
    }

    /* With a steady load the two bounds are one. */
    double least = weight * truth->least_load * observed, most = weight * truth->most_load * observed;
    REQUIRE(is_between(gain.count, least, most, noise),
            "%s on CPU %d gained %.0f in %.0f ns, not %.0f to %.0f", name, cpu, gain.count, observed, least,
            most);

    /* A group that was off for a part of the interval cannot tell when its CPU went. One that kept its turn
     * can. */
    bool knows_its_end = !audit->takes_turns || event == SOFTWARE_EVENT ||
                         is_near(observed, (double)truth->alive, noise / MOST_RATE);
    double whole = (double)(world.now - world.span_began), due = knows_its_end ? (double)truth->alive : whole;
    due = MIN(due, MOST_SCALING * (double)truth->running[event]);
    REQUIRE(is_undisturbed(cpu) ? is_near(observed, due, noise / MOST_RATE)
                                : is_between(observed, 0, whole, noise),
            "%s on CPU %d was observed for %.0f ns of %.0f", name, cpu, observed, due);
    if (!is_undisturbed(cpu))
        return;

    bool saw_everything = knows_its_end && !HAS(truth->missed, event);
    REQUIRE(!saw_everything || is_near(gain.count, weight * (double)truth->work, noise),
            "%s on CPU %d gained %.0f, not %.0f", name, cpu, gain.count, weight * (double)truth->work);
    audit->exact_counts += saw_everything || least == most;
}

/* Counts add up over a place's CPUs, and observed time is a weighted average of theirs. */
static void check_place(const Audit *audit, const Span *span, int event, const Place *place, Total gain)
{
    Mask cpus = machine_cpus_at(place) & audit->cpus;
    double count = 0, shortest = cpus ? INFINITY : 0, longest = 0;

    FOR_EACH_BIT(cpu, cpus) {
        const Total *own = &span->cpus[cpu].gains[event];

        count += own->count;
        shortest = MIN(shortest, own->observed_seconds);
        longest = MAX(longest, own->observed_seconds);
    }
    REQUIRE(is_near(gain.count, count, audit->noise) &&
                is_between(gain.observed_seconds, shortest, longest, audit->noise / SECOND / MOST_RATE),
            "%s at %s %d gained %.0f in %.9f s, and its CPUs %.0f in %.9f to %.9f s", event_name(event),
            scope_name(place->scope), place->id, gain.count, gain.observed_seconds, count, shortest, longest);
}

static Span *enter_span(Audit *audit)
{
    Span *span = &audit->spans[audit->n_spans++ % MOST_SPANS];

    span->length = world.now - audit->window_moved_at;
    for (int cpu = 0; cpu < N_CPUS; cpu++) {
        const Truth *truth = &world.cpus[cpu].truth;

        span->cpus[cpu] =
            (CpuSpan){ .least_load = truth->least_load,
                       .most_load = truth->most_load,
                       .ran = truth->ran,
                       .is_whole = is_undisturbed(cpu) && !truth->unplugged && world_all_groups_ran(cpu) };
    }
    audit->n_spans_of_plan++;
    audit->spanned += span->length;
    audit->window_moved_at = world.now;
    return span;
}

void audit_span(Audit *audit, const Snapshot *snapshot)
{
    const Place *end = snapshot->places + snapshot->n_places;
    Span *span = enter_span(audit);
    Total gains[MOST_PLACES];

    for (int event = 0; event < N_EVENTS; event++) {
        take_gains(audit, snapshot, event, gains);
        for (const Place *place = snapshot->places; place < end; place++)
            if (place->scope == SCOPE_CPU)
                span->cpus[place->id].gains[event] = gains[place - snapshot->places];
        for (int cpu = 0; cpu < N_CPUS; cpu++)
            check_cpu(audit, event, cpu, span->cpus[cpu].gains[event]);
        for (const Place *place = snapshot->places; place < end; place++)
            if (place->scope != SCOPE_CPU)
                check_place(audit, span, event, place, gains[place - snapshot->places]);
    }
}

void audit_standstill(Audit *audit, const Snapshot *snapshot)
{
    Total gains[MOST_PLACES];

    for (int event = 0; event < N_EVENTS; event++) {
        take_gains(audit, snapshot, event, gains);
        for (size_t place = 0; place < MOST_PLACES; place++)
            REQUIRE(gains[place].count == 0 && gains[place].observed_seconds == 0,
                    "%s gained %.0f in %.9f s without a sample", event_name(event), gains[place].count,
                    gains[place].observed_seconds);
    }
}

/* A series that vanishes makes a sum over the host fall. */
void audit_series(Audit *audit, const Snapshot *snapshot)
{
    for (int event = 0; event < N_EVENTS; event++) {
        Mask served = snapshot->served[event];

        FOR_EACH_BIT(index, audit->served[event] & ~served) {
            const Place *place = &snapshot->places[index];
            fail("%s is no longer served at %s %d", event_name(event), scope_name(place->scope), place->id);
        }
        audit->served[event] = served;
    }
}
