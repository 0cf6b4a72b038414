/* The daemon in this process, and those around it: systemd, a scraper, a client on the bus and a worker. */
#pragma once

#include "daemon/collector/manager.h"
#include "tests/faults/inject.h"

enum { N_VERSIONS = 2, MOST_STORED = 128, FIRST_OWN_DESCRIPTOR = 256 };

typedef struct Stored {
    int fd;
    bool is_state;
} Stored;

typedef struct World {
    const char *files[N_VERSIONS]; /* a reload goes from one version of the settings to the other */
    size_t version;
    SettingsSource source;
    Manager *manager; /* NULL while the daemon is down */
    bool injecting;

    pid_t worker; /* a process to watch */
    int worker_line;
    bool is_watched; /* as far as a client can tell */

    int notifications;
    bool told_ready;
    Stored stored[MOST_STORED];
    size_t n_stored;
} World;

/* Runs the daemon's own code, in which calls may fail. */
#define AS_DAEMON(world, statement)          \
    do {                                     \
        injector.armed = (world)->injecting; \
        statement;                           \
        injector.armed = false;              \
    } while (0)

/* driver.c: ends this run of the story as a failure. */
_Noreturn void fail(const char *format, ...) PRINTF(1, 2);

/* world.c */
void world_prepare(World *world);
void world_finish(World *world);
void world_open(World *world);
void world_close(World *world);
void world_start(World *world);
void world_stop(World *world);
void world_reload(World *world);
/* Lets the daemon do all that is due, after waiting this long for something to be. */
void world_turn(World *world, uint64_t patience);
void world_pass_second(World *world);
/* Causes page faults here and in the worker, so that there are totals to lose. */
void world_work(const World *world);

/* clients.c: each returns false if it was turned away, and fails the run if it was left waiting. */
bool client_get(World *world, const char *path, bool gzipped, Buffer *body);
bool client_call(World *world, const char *method, Buffer *answer);

/* pages.c */
void page_list_series(const char *page, Buffer *series);
/* Fails the run if a total is lower than on some earlier page. */
void page_check_totals(const char *page);
bool page_admits_trouble(const char *page);
