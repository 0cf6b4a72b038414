/*
 * Plain directories stand for cgroups. Seeded stories make and remove them, change the settings, let time
 * pass and restart. After each step the registry is held against a model that knows only what was done.
 */
#include "core/subject/registry.h"

#include <poll.h>
#include <stdarg.h>
#include <sys/stat.h>

#include "core/base/log.h"
#include "core/base/text.h"
#include "tests/unit/fixture.h"

enum { SEEDS = 12, STEPS = 250 };

/* A binary tree, in which the children of N are 2N and 2N + 1. The name "a-b" sorts between "a" and "a/". */
enum { ROOT = 1, END = 16 };

typedef struct Directory {
    char path[32];
    bool exists;
    uint32_t id;
    uint64_t removed_at;

    /* What the listener has been told. */
    RegistryEntry *entry;
    bool is_live;
} Directory;

static bool select_all(unsigned n)
{
    return true;
}

static bool select_none(unsigned n)
{
    return false;
}

static bool select_top_level(unsigned n)
{
    return n == 2 || n == 3;
}

static bool select_all_but_middle(unsigned n)
{
    return n < 4 || n >= 8;
}

static bool select_named_a(unsigned n)
{
    return n % 2 == 0;
}

/* Globs, and what they mean. */
static const struct Selection {
    const char *match, *exclude;
    bool (*has)(unsigned n);
} selections[] = {
    { "/**", NULL, select_all },       { NULL, NULL, select_none },
    { "/*", NULL, select_top_level },  { "/**", "/*/*", select_all_but_middle },
    { "/**/a", NULL, select_named_a },
};

static struct World {
    unsigned seed, random, step;
    uint64_t now;
    Directory directories[END];
    char mountinfo[128];

    Registry *registry;
    const struct Selection *selection;
    CgroupSettings settings[2]; /* in turns, since the old ones are borrowed until the next selection */
    size_t current;
    bool follows_all;
    bool has_looked; /* for cgroups. Until then it cannot tell which of them exist */
} world;

#define REQUIRE(condition, n)                                                                             \
    do {                                                                                                  \
        if (!(condition))                                                                                 \
            cr_assert_fail("seed %u, step %u, %s: %s", world.seed, world.step, world.directories[n].path, \
                           #condition);                                                                   \
    } while (0)

static unsigned choose(unsigned n)
{
    return (unsigned)rand_r(&world.random) / 16 % n;
}

static const CgroupSettings *settings(void)
{
    return &world.settings[world.current];
}

static const char *full_path(unsigned n)
{
    static char full[256];

    snprintf(full, sizeof(full), "%s/cgroup%s", fixture_root, world.directories[n].path);
    return full;
}

static unsigned number_of(const RegistryEntry *entry)
{
    for (unsigned n = ROOT; n < END; n++)
        if (text_equal(world.directories[n].path, entry->subject.name))
            return n;
    abort();
}

static bool is_in(unsigned n, Presence presence)
{
    return world.directories[n].entry && world.directories[n].entry->presence == presence;
}

static bool is_exported(unsigned n)
{
    return is_in(n, PRESENCE_LIVE) || is_in(n, PRESENCE_LINGERING);
}

static size_t count_in(Presence presence)
{
    size_t count = 0;

    for (unsigned n = ROOT; n < END; n++)
        count += is_in(n, presence);
    return count;
}

static size_t count_wanted(void)
{
    size_t count = 0;

    for (unsigned n = ROOT; n < END; n++)
        count += world.directories[n].exists && world.selection->has(n);
    return count;
}

static void on_tracked(void *context, RegistryEntry *entry)
{
    unsigned n = number_of(entry);
    Directory *directory = &world.directories[n];

    REQUIRE(world.follows_all && directory->exists, n);
    REQUIRE(!directory->entry || directory->entry == entry, n);
    directory->entry = entry;
}

static void on_appeared(void *context, RegistryEntry *entry)
{
    unsigned n = number_of(entry);
    Directory *directory = &world.directories[n];

    REQUIRE(!directory->is_live && entry->presence == PRESENCE_LIVE, n);
    REQUIRE(!directory->entry || directory->entry == entry, n);
    directory->entry = entry;
    directory->is_live = true;
}

/* Those that are exported stay, unless the limit has become too low for them. */
static void on_vanished(void *context, RegistryEntry *entry)
{
    unsigned n = number_of(entry);
    Directory *directory = &world.directories[n];

    REQUIRE(directory->is_live && entry->node, n);
    REQUIRE(!directory->exists || !world.selection->has(n) || count_in(PRESENCE_LIVE) > settings()->limit, n);
    directory->is_live = false;
    directory->removed_at = world.now;
}

static void on_hidden(void *context, RegistryEntry *entry)
{
    unsigned n = number_of(entry);

    REQUIRE(entry->presence == PRESENCE_LINGERING, n);
}

/* It takes the totals with it, so it needs a reason. */
static void on_dropped(void *context, RegistryEntry *entry)
{
    unsigned n = number_of(entry);
    Directory *directory = &world.directories[n];
    bool is_full = count_in(PRESENCE_LIVE) + count_in(PRESENCE_LINGERING) >= settings()->limit;
    bool has_expired = world.now >= directory->removed_at + settings()->linger;

    REQUIRE(!directory->exists && !directory->is_live, n);
    REQUIRE(entry->presence == PRESENCE_HIDDEN || !world.selection->has(n) || is_full || has_expired, n);
    directory->entry = NULL;
}

static void check_entry(unsigned n)
{
    const Directory *directory = &world.directories[n];
    const RegistryEntry *entry = directory->entry, *parent = NULL;

    for (unsigned above = n / 2; is_exported(n) && above >= ROOT && !parent; above /= 2)
        if (is_exported(above))
            parent = world.directories[above].entry;
    REQUIRE(entry->parent == parent && entry->subject.nested == (parent != NULL), n);
    REQUIRE(entry->subject.removed == is_in(n, PRESENCE_LINGERING), n);
    REQUIRE(directory->is_live == is_in(n, PRESENCE_LIVE), n);
    REQUIRE(directory->is_live == (entry->node != NULL), n);
    REQUIRE(!entry->tracked || (world.follows_all && directory->exists), n);
    REQUIRE(registry_next(world.registry, entry->index) == entry && entry->index < END, n);
    if (is_exported(n))
        REQUIRE(world.selection->has(n) && directory->exists == directory->is_live, n);
}

static void check_id(unsigned n)
{
    const Directory *directory = &world.directories[n];
    const CgroupNode *node = registry_find_cgroup_id(world.registry, directory->id);

    REQUIRE(node && text_equal(node->path, directory->path), n);
    REQUIRE(n == ROOT || text_equal(node->parent->path, world.directories[n / 2].path), n);

    bool is_tracked = world.follows_all && n != ROOT;
    REQUIRE(registry_entry_of(node) == (is_exported(n) || is_tracked ? directory->entry : NULL), n);
    REQUIRE(!is_tracked || (directory->entry && (!directory->exists || directory->entry->tracked == node)),
            n);
}

static void check(void)
{
    CgroupCensus census = registry_census(world.registry);
    size_t n_entries = 0;

    for (unsigned n = ROOT; n < END; n++) {
        if (world.directories[n].entry)
            check_entry(n);
        if (world.directories[n].exists && (world.follows_all || world.selection->has(n)))
            check_id(n);
    }
    FOR_EACH_ENTRY(entry, world.registry)
        n_entries += entry->subject.kind == SUBJECT_CGROUP;
    REQUIRE(n_entries == census.live + census.lingering + count_in(PRESENCE_HIDDEN), ROOT);
    REQUIRE(census.live == count_in(PRESENCE_LIVE) && census.lingering == count_in(PRESENCE_LINGERING), ROOT);
    REQUIRE(census.live + census.lingering <= settings()->limit, ROOT);
    REQUIRE(census.live + census.left_out == count_wanted(), ROOT);
}

static void check_that_no_room_is_wasted(void)
{
    REQUIRE(count_in(PRESENCE_LIVE) == MIN(count_wanted(), settings()->limit), ROOT);
}

static void attend(void)
{
    struct pollfd wakeup = { .fd = registry_wakeup(world.registry), .events = POLLIN };

    do
        registry_update(world.registry, world.now);
    while (poll(&wakeup, 1, 0) > 0);
}

/* With its ancestors, all before the registry hears of the first. */
static void make(unsigned n)
{
    struct stat status;

    if (world.directories[n].exists)
        return;
    if (n != ROOT)
        make(n / 2);
    cr_assert(mkdir(full_path(n), 0700) == 0 && stat(full_path(n), &status) == 0);
    world.directories[n].exists = true;
    world.directories[n].id = (uint32_t)status.st_ino;
}

/* With its descendants. */
static void unmake(unsigned n)
{
    if (n >= END || !world.directories[n].exists)
        return;
    unmake(2 * n);
    unmake(2 * n + 1);
    cr_assert_eq(rmdir(full_path(n)), 0);
    world.directories[n].exists = false;
}

static void select_with(const struct Selection *selection, size_t limit, uint64_t linger, bool follows_all)
{
    world.selection = selection;
    world.follows_all = follows_all;
    world.has_looked |= follows_all || selection->match;
    world.current = 1 - world.current;
    world.settings[world.current] = (CgroupSettings){
        .match = { (const char **)&selection->match, selection->match ? 1 : 0, 1 },
        .exclude = { (const char **)&selection->exclude, selection->exclude ? 1 : 0, 1 },
        .limit = limit,
        .linger = linger,
        .mountinfo = world.mountinfo,
    };
    cr_assert_eq(registry_select(world.registry, settings(), follows_all, world.now), 0);
    check_that_no_room_is_wasted();
}

static void reload(void)
{
    const struct Selection *selection = &selections[choose(ELEMENTS(selections))];
    size_t limit = 1 + choose(END);
    uint64_t linger = choose(5) * SECOND;

    select_with(selection, limit, linger, choose(2) == 0);
}

static void remove_and_look_up(unsigned n)
{
    bool was_followed = world.directories[n].exists && (world.follows_all || world.selection->has(n));

    unmake(n);
    attend();
    if (was_followed && world.directories[n].removed_at == world.now && is_exported(n))
        check_id(n);
    else if (was_followed)
        REQUIRE(registry_find_cgroup_id(world.registry, world.directories[n].id), n);
}

static void sweep(void)
{
    registry_sweep(world.registry, world.now);
    check_that_no_room_is_wasted();
    for (unsigned n = ROOT; n < END; n++) {
        const Directory *directory = &world.directories[n];
        const CgroupNode *node = registry_find_cgroup_id(world.registry, directory->id);

        if (is_in(n, PRESENCE_LINGERING))
            REQUIRE(world.now < directory->removed_at + settings()->linger, n);
        if (is_in(n, PRESENCE_HIDDEN) && world.has_looked)
            REQUIRE(directory->exists, n);
        if (!directory->exists && node) /* another may have been given its id */
            REQUIRE(!text_equal(node->path, directory->path), n);
    }
}

/* A new registry gets all the entries of the old one, as from the saved state. */
static void restart(void)
{
    registry_free(world.registry);
    world.registry = registry_new();
    cr_assert(world.registry);
    world.has_looked = false;
    registry_listen(world.registry, &(RegistryListener){ .tracked = on_tracked,
                                                         .appeared = on_appeared,
                                                         .vanished = on_vanished,
                                                         .hidden = on_hidden,
                                                         .dropped = on_dropped });

    /* Children come first, so that each parent has to gather them. */
    for (unsigned n = END - 1; n >= ROOT; n--) {
        Directory *directory = &world.directories[n];

        directory->is_live = false;
        directory->removed_at = world.now;
        if (directory->entry)
            directory->entry =
                registry_add(world.registry, &(Subject){ .kind = SUBJECT_CGROUP, .name = directory->path });
    }
}

static void begin(void)
{
    char text[256];

    fixture_begin();
    snprintf(text, sizeof(text), "1 1 0:1 / %s/cgroup rw - cgroup2 none rw\n", fixture_root);
    fixture_write(text, "mountinfo");
    snprintf(world.mountinfo, sizeof(world.mountinfo), "%s/mountinfo", fixture_root);

    for (unsigned n = 2; n < END; n++)
        stpcpy(stpcpy(world.directories[n].path, world.directories[n / 2].path), n % 2 == 0 ? "/a" : "/a-b");
    stpcpy(world.directories[ROOT].path, "/");
    world.now = HOUR;
    make(ROOT);
    restart();
}

static void end(void)
{
    registry_free(world.registry);
    fixture_end();
}

TestSuite(registry, .init = begin, .fini = end);

static void take_step(void)
{
    unsigned what = choose(20), n = 2 + choose(END - 2);

    world.now += 100 * MILLISECOND * (1 + choose(10));
    if (what < 8) {
        make(n);
        attend();
    } else if (what < 12) {
        remove_and_look_up(n);
    } else if (what < 17) {
        sweep();
    } else if (what < 19) {
        reload();
    } else {
        restart();
        reload();
    }
    check();
}

Test(registry, it_agrees_with_the_model_in_seeded_stories)
{
    for (world.seed = 1; world.seed <= SEEDS; world.seed++) {
        world.random = world.seed;
        unmake(2);
        unmake(3);
        for (unsigned n = ROOT; n < END; n++)
            world.directories[n].entry = NULL;
        restart();
        reload();
        for (world.step = 1; world.step <= STEPS; world.step++)
            take_step();
    }
}

Test(registry, a_cgroup_that_is_removed_is_found_by_its_id_until_the_next_sweep)
{
    make(4);
    select_with(&selections[2], 10, MINUTE, true);
    unmake(2);
    attend();

    const CgroupNode *node = registry_find_cgroup_id(world.registry, world.directories[4].id);
    cr_assert(node && !registry_entry_of(node));
    cr_expect_eq(registry_entry_of(node->parent), world.directories[2].entry);
    cr_expect(is_in(2, PRESENCE_LINGERING));
    sweep();
    cr_expect_null(registry_find_cgroup_id(world.registry, world.directories[4].id));
}

Test(registry, without_a_mount_it_says_why_and_keeps_the_totals)
{
    make(2);
    select_with(&selections[2], 10, SECOND, false);
    cr_expect_null(registry_failure(world.registry));
    registry_free(world.registry);

    world.registry = registry_new();
    RegistryEntry *entry = registry_add(world.registry, &(Subject){ .kind = SUBJECT_CGROUP, .name = "/a" });
    fixture_write("", "mountinfo");
    cr_expect_eq(registry_select(world.registry, settings(), false, world.now), -ENOENT);
    expect_mention(registry_failure(world.registry), "cgroup2 is not mounted");
    cr_expect_str_empty(registry_mount(world.registry)->directory);
    registry_sweep(world.registry, world.now + MINUTE);
    cr_expect(registry_next(world.registry, 1) == entry && entry->presence == PRESENCE_HIDDEN);
}

static Buffer messages;

PRINTF(4, 5)
static void keep_message(int priority, const char *event, const char *function, const char *format, ...)
{
    char text[512];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(text, sizeof(text), format, arguments);
    va_end(arguments);
    buffer_printf(&messages, "%s\n", text);
}

Test(registry, the_debug_log_says_what_became_of_each_cgroup)
{
    log_writer = keep_message;
    make(2);
    make(3);
    select_with(&selections[2], 1, MINUTE, false);
    unmake(2);
    attend();
    sweep();
    cr_expect_str_eq(buffer_text(&messages),
                     "cgroup /a is selected: it matches, and the limit has room\n"
                     "cgroup /a-b is left out: the limit has been reached\n"
                     "cgroup /a has been removed, and lingers\n"
                     "cgroup /a is dropped: it is gone, and another needs its room under the limit\n"
                     "cgroup /a-b is selected: it matches, and the limit has room\n");
    buffer_done(&messages);
}
