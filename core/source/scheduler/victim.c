#include "core/source/scheduler/victim.h"

#include "core/base/duration.h"
#include "core/base/text.h"

DEFINE_CLEANUP(Victim *, victim_free)

/* Less than this in an interval is not worth a series. */
#define LEAST_TO_SHOW 1e-3

/* A culprit takes another's place if it has cost this many times as much of late. */
#define MARGIN 2

Victim *victim_new(const char *path, uint64_t now)
{
    Victim *victim = calloc(1, sizeof(*victim) + strlen(path) + 1);
    if (!victim)
        return NULL;

    memcpy(victim->path, path, strlen(path) + 1);
    victim->since = victim->removed_at = now;
    for (DelayKind kind = 0; kind < N_DELAYS; kind++)
        victim->amounts[kind].total = NAN;
    victim->others.total = victim->running.total = NAN;
    return victim;
}

void victim_free(Victim *victim)
{
    for (size_t i = 0; victim && i < victim->n_blames; i++)
        free(victim->blames[i]);
    free(victim);
}

void amount_add(Sum *amount, double seconds)
{
    if (isnan(seconds))
        return;
    if (isnan(amount->total))
        amount->total = 0;
    amount->fresh += fmax(seconds, 0);
}

void amount_add_step(Sum *amount, double seconds)
{
    amount->has_gap |= isnan(seconds);
    amount_add(amount, seconds);
}

static Blame *add_blame(Victim *victim, const char *name)
{
    size_t place = victim->n_blames;

    /* The one that is forgotten has as a rule never been shown. */
    if (place == KNOWN_CULPRITS) {
        double least = INFINITY;

        for (size_t i = 0; i < KNOWN_CULPRITS; i++) {
            const Blame *blame = victim->blames[i];

            if (!blame->is_shown && blame->waiting.total + blame->waiting.fresh < least) {
                least = blame->waiting.total + blame->waiting.fresh;
                place = i;
            }
        }
    }

    Blame *blame = calloc(1, sizeof(*blame) + strlen(name) + 1);
    if (!blame)
        return NULL;
    memcpy(blame->name, name, strlen(name) + 1);
    if (place < victim->n_blames) {
        amount_add(&victim->others, victim->blames[place]->waiting.fresh);
        free(victim->blames[place]);
    }
    victim->n_blames = MAX(victim->n_blames, place + 1);
    return victim->blames[place] = blame;
}

void victim_blame(Victim *victim, const char *culprit, double seconds)
{
    Blame *blame = NULL;

    for (size_t i = 0; culprit && !blame && i < victim->n_blames; i++)
        if (text_equal(victim->blames[i]->name, culprit))
            blame = victim->blames[i];
    if (culprit && !blame)
        blame = add_blame(victim, culprit);
    amount_add(blame ? &blame->waiting : &victim->others, seconds);
}

static double sum_newest(const Sum *amount, const Window *window, size_t n_buckets)
{
    double sum = 0;

    for (size_t age = 0; age < n_buckets; age++)
        sum += amount->buckets[window_bucket(window, age)];
    return sum;
}

/* For one that is shown, its mean in an interval of the window, or in this interval if that is more. */
static double weight_of(const Blame *blame, const Window *window)
{
    double share = (double)window->interval / (double)window->length;

    return fmax(blame->waiting.fresh, sum_newest(&blame->waiting, window, window->n_buckets) * share);
}

/* Returns whether it has shown one more. */
static bool show_strongest(Victim *victim, const Window *window)
{
    Blame *strongest = NULL, *weakest = NULL;
    size_t n_shown = 0;

    for (size_t i = 0; i < victim->n_blames; i++) {
        Blame *blame = victim->blames[i];

        n_shown += blame->is_shown;
        if (blame->is_shown && (!weakest || weight_of(blame, window) < weight_of(weakest, window)))
            weakest = blame;
        if (!blame->is_shown && (!strongest || blame->waiting.fresh > strongest->waiting.fresh))
            strongest = blame;
    }
    if (!strongest || strongest->waiting.fresh < LEAST_TO_SHOW)
        return false;
    if (weakest && n_shown >= SHOWN_CULPRITS) {
        if (strongest->waiting.fresh <= MARGIN * weight_of(weakest, window))
            return false;
        weakest->is_shown = false;
    }
    strongest->is_shown = true;
    return true;
}

static void end_interval(Sum *amount, const Window *window, bool is_new_bucket)
{
    if (is_new_bucket)
        amount->buckets[window->newest] = 0;
    amount->buckets[window->newest] += amount->has_gap ? NAN : (float)amount->fresh;
    amount->total += amount->fresh;
    amount->fresh = 0;
    amount->has_gap = false;
}

void victim_end_interval(Victim *victim, const Window *window, bool is_new_bucket)
{
    while (show_strongest(victim, window))
        continue;
    for (size_t i = 0; i < victim->n_blames; i++) {
        Sum *waiting = &victim->blames[i]->waiting;

        if (!victim->blames[i]->is_shown) {
            amount_add(&victim->others, waiting->fresh);
            waiting->fresh = 0;
        }
        end_interval(waiting, window, is_new_bucket);
    }
    for (DelayKind kind = 0; kind < N_DELAYS; kind++)
        end_interval(&victim->amounts[kind], window, is_new_bucket);
    end_interval(&victim->running, window, is_new_bucket);
    end_interval(&victim->others, window, is_new_bucket);
}

static void change_amounts(Victim *victim, void (*change)(Sum *amount))
{
    for (size_t i = 0; i < victim->n_blames; i++)
        change(&victim->blames[i]->waiting);
    for (DelayKind kind = 0; kind < N_DELAYS; kind++)
        change(&victim->amounts[kind]);
    change(&victim->running);
    change(&victim->others);
}

static void clear_buckets(Sum *amount)
{
    memset(amount->buckets, 0, sizeof(amount->buckets));
}

static void zero_total(Sum *amount)
{
    *amount = (Sum){ .total = isnan(amount->total) ? NAN : 0 };
}

void victim_clear_window(Victim *victim, uint64_t now)
{
    change_amounts(victim, clear_buckets);
    victim->since = now;
}

void victim_zero(Victim *victim)
{
    change_amounts(victim, zero_total);
}

static Delay delay_of(const Sum *amount, const Window *window, size_t n_buckets)
{
    return (Delay){ amount->total, isnan(amount->total) ? NAN : sum_newest(amount, window, n_buckets) };
}

static int compare_culprits(const void *a, const void *b)
{
    double first = ((const Culprit *)a)->waiting.recent, second = ((const Culprit *)b)->waiting.recent;

    return (first < second) - (first > second);
}

int victim_report(const Victim *victim, const Window *window, uint64_t length, uint64_t now, Arena *arena,
                  DelayRow *row)
{
    uint64_t duration;
    size_t n = window_extent(window, length, &duration);

    row->duration = (double)MIN(duration, now - MIN(now, victim->since)) / SECOND;
    row->running = delay_of(&victim->running, window, n).recent;
    for (DelayKind kind = 0; kind < N_DELAYS; kind++)
        row->delays[kind] = delay_of(&victim->amounts[kind], window, n);
    if (isnan(victim->others.total))
        return 0;

    for (size_t i = 0; i < victim->n_blames; i++) {
        Culprit culprit = { victim->blames[i]->name, delay_of(&victim->blames[i]->waiting, window, n) };

        if (victim->blames[i]->is_shown &&
            (arena_adopt(arena, &culprit.name) < 0 || array_push(arena, &row->culprits, culprit) < 0))
            return -ENOMEM;
    }
    if (row->culprits.n > 0)
        qsort(row->culprits.items, row->culprits.n, sizeof(Culprit), compare_culprits);
    return array_push(arena, &row->culprits,
                      (Culprit){ OTHER_CULPRITS, delay_of(&victim->others, window, n) });
}

/* path, the total of each DelayKind, that of the others, count, then each culprit: name, is shown, total */
void victim_save(const Victim *victim, Buffer *out)
{
    words_put_text(out, victim->path);
    for (DelayKind kind = 0; kind < N_DELAYS; kind++)
        WORDS_PUT_AMOUNTS(out, victim->amounts[kind].total);
    WORDS_PUT_AMOUNTS(out, victim->others.total);
    WORDS_PUT(out, victim->n_blames);
    for (size_t i = 0; i < victim->n_blames; i++) {
        words_put_text(out, victim->blames[i]->name);
        WORDS_PUT(out, victim->blames[i]->is_shown);
        WORDS_PUT_AMOUNTS(out, victim->blames[i]->waiting.total);
    }
}

static double take_total(WordReader *reader)
{
    double total = words_take_double(reader);

    reader->damaged |= !isnan(total) && !words_is_amount(total);
    return total;
}

int victim_restore(Victim **out, WordReader *reader, uint64_t now)
{
    CLEANUP(victim_freep) Victim *victim = victim_new(words_take_text(reader), now);
    size_t n_shown = 0;

    if (!victim)
        return -ENOMEM;
    for (DelayKind kind = 0; kind < N_DELAYS; kind++)
        victim->amounts[kind].total = take_total(reader);
    victim->others.total = take_total(reader);
    for (size_t n = words_take(reader, KNOWN_CULPRITS); n > 0; n--) {
        Blame *blame = add_blame(victim, words_take_text(reader));
        if (!blame)
            return -ENOMEM;

        blame->is_shown = words_take(reader, true);
        blame->waiting.total = words_take_amount(reader);
        n_shown += blame->is_shown;
    }
    if (reader->damaged || n_shown > SHOWN_CULPRITS)
        return -EBADMSG;
    *out = STEAL(victim);
    return 0;
}
