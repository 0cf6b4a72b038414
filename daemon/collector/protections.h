/*
 * What keeps strangers from reading, without the secrets themselves. Nothing automatic may weaken it: that
 * takes a reload which somebody has asked for. A new token, password, certificate or authority is no
 * weakening.
 */
#pragma once

#include "config/settings.h"
#include "daemon/common/policy.h"

typedef struct Protections {
    Arena arena;
    bool is_known; /* false in a zeroed one */

    /* From the Policy. The lists have names, and an empty one stands for our own choice, as it does there. */
    bool uses_tls, requires_clients, verifies_clients, limits_client_names, asks_for_secret;
    Strings client_names, curves;
    Pairs suites, headers;
    TlsVersions versions;
    uint64_t request_interval, request_burst;

    /* From the settings. */
    Strings listen;
    BusKind bus;
    bool awaits_main_file; /* which is empty */
    AccessSettings paths;

    /* What they were read from. */
    Strings files;          /* of settings, less the empty ones */
    const char *web_config; /* its text, or NULL */
} Protections;

/* Both copy what they need. */
int protections_take_policy(Protections *protections, const Policy *policy, const char *web_config);
int protections_take_settings(Protections *protections, const Settings *settings);
void protections_done(Protections *protections);

/* What the change would do, such as "turn TLS off and loosen rate_limit"; empty if it weakens nothing. */
Error protections_list_weakenings(const Protections *from, const Protections *to);

/* Whether a file of settings has vanished or been emptied, or the web configuration has lost its end. */
bool protections_input_is_lost(const Protections *from, const Protections *to);

/*
 * What automatic changes are held against. Lost input may also tighten, as when a list of names is cut short.
 * The way back from that stays open, so that the daemon follows the files again once they are whole.
 */
typedef struct Guard {
    Protections in_force, before_loss;
} Guard;

/* -EINVAL if an automatic change to these must be held back. */
int guard_check(const Guard *guard, const Protections *wanted, Error *error);

/* Takes those that have come into force. */
void guard_advance(Guard *guard, Protections *protections, bool is_automatic);
void guard_done(Guard *guard);
