#include "daemon/collector/protections.h"

#include "config/address.h"
#include "core/base/text.h"

static int copy_names(Arena *arena, Strings *copies, const Strings *names)
{
    FOR_EACH(name, *names)
        if (strings_add(arena, copies, *name) < 0)
            return -ENOMEM;
    return 0;
}

int protections_take_policy(Protections *protections, const Policy *policy, const char *web_config)
{
    Arena *arena = &protections->arena;

    protections->is_known = true;
    protections->uses_tls = policy->certificate.name;
    protections->requires_clients = policy->requires_clients;
    protections->verifies_clients = policy->client_ca.name;
    protections->limits_client_names = policy->limits_client_names;
    protections->asks_for_secret = policy->token || policy->users.n > 0;
    protections->request_interval = policy->request_interval;
    protections->request_burst = policy->request_burst;

    if (copy_names(arena, &protections->client_names, &policy->client_names) < 0 ||
        copy_names(arena, &protections->versions, &policy->versions) < 0 ||
        copy_names(arena, &protections->curves, &policy->curves) < 0)
        return -ENOMEM;
    FOR_EACH(header, policy->headers)
        if (strings_add(arena, &protections->headers, header->name) < 0)
            return -ENOMEM;
    FOR_EACH(suite, policy->suites) {
        Pair copy = *suite;

        if (arena_adopt(arena, &copy.name) < 0 || arena_adopt(arena, &copy.value) < 0 ||
            array_push(arena, &protections->suites, copy) < 0)
            return -ENOMEM;
    }
    if (arena_adopt(arena, &web_config) < 0)
        return -ENOMEM;
    protections->web_config = web_config;
    return 0;
}

int protections_take_settings(Protections *protections, const Settings *settings)
{
    Arena *arena = &protections->arena;
    AccessSettings *paths = &protections->paths;

    protections->bus = settings->bus;
    paths->client_ca = settings->access.client_ca;
    paths->token_file = settings->access.token_file;
    paths->password_file = settings->access.password_file;
    paths->web_config_file = settings->access.web_config_file;
    if (arena_adopt(arena, &paths->client_ca) < 0 || arena_adopt(arena, &paths->token_file) < 0 ||
        arena_adopt(arena, &paths->password_file) < 0 || arena_adopt(arena, &paths->web_config_file) < 0 ||
        copy_names(arena, &protections->listen, &settings->listen) < 0)
        return -ENOMEM;
    return copy_names(arena, &protections->files, &settings->files_with_content);
}

void protections_done(Protections *protections)
{
    if (protections->web_config) /* it may have a key */
        explicit_bzero((char *)protections->web_config, strlen(protections->web_config));
    arena_done(&protections->arena);
    *protections = (Protections){ 0 };
}

static bool is_subset(const Strings *part, const Strings *whole)
{
    FOR_EACH(name, *part)
        if (!strings_have(whole, *name))
            return false;
    return true;
}

static bool is_cut_short(const char *whole, const char *part)
{
    if (!whole || !part)
        return false;

    const char *rest = text_after(whole, part);
    return rest && *rest;
}

bool protections_input_is_lost(const Protections *from, const Protections *to)
{
    return !is_subset(&from->files, &to->files) || is_cut_short(from->web_config, to->web_config);
}

/* Versions come newest first, and their names sort as they do. */
static const char *newest_version(const Protections *protections)
{
    return protections->versions.n > 0 ? protections->versions.items[0] : "TLS1.3";
}

static const char *oldest_version(const Protections *protections)
{
    return protections->versions.n > 0 ? protections->versions.items[protections->versions.n - 1] : "TLS1.2";
}

/* Our own choice has every suite with forward secrecy. */
static bool allows_suite(const Pairs *suites, const Pair *wanted)
{
    if (suites->n == 0)
        return !text_equal(wanted->name, "RSA");
    FOR_EACH(suite, *suites)
        if (text_equal(suite->name, wanted->name) && text_equal(suite->value, wanted->value))
            return true;
    return false;
}

static bool adds_suites(const Pairs *from, const Pairs *to)
{
    FOR_EACH(suite, *to)
        if (!allows_suite(from, suite))
            return true;
    return from->n > 0 && to->n == 0;
}

static const char *find_weaker_tls(const Protections *from, const Protections *to)
{
    if (!from->uses_tls)
        return NULL;
    if (!to->uses_tls)
        return "turn TLS off";
    if (from->requires_clients && !to->requires_clients)
        return "let in clients without a certificate";
    if (from->verifies_clients && !to->verifies_clients)
        return "stop verifying the certificates of clients";
    if (from->limits_client_names &&
        (!to->limits_client_names || !is_subset(&to->client_names, &from->client_names)))
        return "widen client_allowed_sans";
    if (strcmp(oldest_version(to), oldest_version(from)) < 0 ||
        strcmp(newest_version(to), newest_version(from)) < 0)
        return "lower a version of TLS";
    if (adds_suites(&from->suites, &to->suites))
        return "widen cipher_suites";
    if (from->curves.n > 0 && (to->curves.n == 0 || !is_subset(&to->curves, &from->curves)))
        return "widen curve_preferences";
    return NULL;
}

static const char *find_weaker_http(const Protections *from, const Protections *to)
{
    if (from->asks_for_secret && !to->asks_for_secret)
        return "turn authentication off";
    if (!is_subset(&from->headers, &to->headers))
        return "drop a header";
    if (from->request_interval > 0 &&
        (to->request_interval < from->request_interval || to->request_burst > from->request_burst))
        return "loosen rate_limit";
    return NULL;
}

static bool listens_at(const Strings *listen, const Address *wanted)
{
    FOR_EACH(text, *listen) {
        Address address;

        if (address_parse(&address, *text, &(Error){ "" }) == 0 && address_covers(&address, wanted))
            return true;
    }
    return false;
}

/* Local users can reach any address of ours, so one on loopback opens nothing unless it is the first. */
static bool widens_listen(const Strings *from, const Strings *to)
{
    if (from->n == 0)
        return to->n > 0;

    FOR_EACH(text, *to) {
        Address address;

        if (address_parse(&address, *text, &(Error){ "" }) < 0)
            return true;
        if (!address_is_loopback(&address) && !listens_at(from, &address))
            return true;
    }
    return false;
}

static bool is_replaced(const char *path, const char *by)
{
    return path && by && !text_equal(path, by);
}

/* A drop-in may have put new credentials in the place of old ones, which its loss would bring back. */
static bool uncovers_credentials(const Protections *from, const Protections *to)
{
    return protections_input_is_lost(from, to) &&
           (is_replaced(from->paths.client_ca, to->paths.client_ca) ||
            is_replaced(from->paths.token_file, to->paths.token_file) ||
            is_replaced(from->paths.password_file, to->paths.password_file) ||
            is_replaced(from->paths.web_config_file, to->paths.web_config_file));
}

const char *protections_find_weakening(const Protections *from, const Protections *to)
{
    const char *weakening = find_weaker_tls(from, to);
    if (weakening)
        return weakening;
    weakening = find_weaker_http(from, to);
    if (weakening)
        return weakening;

    if (widens_listen(&from->listen, &to->listen))
        return "listen on a further address";
    if (from->bus != BUS_SYSTEM && to->bus != BUS_NONE && to->bus != from->bus)
        return "answer on a further bus";
    if (uncovers_credentials(from, to))
        return "go back to credentials that a missing file had replaced";
    return NULL;
}

const char *guard_find_weakening(const Guard *guard, const Protections *wanted)
{
    bool input_is_back =
        guard->before_loss.is_known && !protections_input_is_lost(&guard->before_loss, wanted);

    if (input_is_back && !protections_find_weakening(&guard->before_loss, wanted))
        return NULL;
    return protections_find_weakening(&guard->in_force, wanted);
}

void guard_advance(Guard *guard, Protections *protections, bool is_automatic)
{
    bool tightens = is_automatic && protections_find_weakening(protections, &guard->in_force);
    bool is_loss = is_automatic && protections_input_is_lost(&guard->in_force, protections);
    bool was_lost =
        guard->before_loss.is_known && protections_input_is_lost(&guard->before_loss, &guard->in_force);

    /* What somebody has tightened on purpose is not to be undone by the way back. */
    if (!is_automatic || (tightens && !is_loss))
        protections_done(&guard->before_loss);
    else if (tightens && !was_lost)
        SWAP(guard->before_loss, guard->in_force);

    protections_done(&guard->in_force);
    SWAP(guard->in_force, *protections);
}

void guard_done(Guard *guard)
{
    protections_done(&guard->in_force);
    protections_done(&guard->before_loss);
}
