#include "daemon/collector/protections.h"

#include <ctype.h>

#include "config/address.h"
#include "core/base/text.h"

static int copy_pairs(Arena *arena, Pairs *copies, const Pairs *pairs)
{
    FOR_EACH(pair, *pairs) {
        Pair copy = *pair;

        if (arena_adopt(arena, &copy.name) < 0 || arena_adopt(arena, &copy.value) < 0 ||
            array_push(arena, copies, copy) < 0)
            return -ENOMEM;
    }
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
    protections->versions = policy->versions;

    if (strings_add_all(arena, &protections->client_names, &policy->client_names) < 0 ||
        strings_add_all(arena, &protections->curves, &policy->curves) < 0 ||
        copy_pairs(arena, &protections->suites, &policy->suites) < 0 ||
        copy_pairs(arena, &protections->headers, &policy->headers) < 0 || arena_adopt(arena, &web_config) < 0)
        return -ENOMEM;
    protections->web_config = web_config;
    return 0;
}

int protections_take_settings(Protections *protections, const Settings *settings)
{
    Arena *arena = &protections->arena;
    AccessSettings *paths = &protections->paths;

    protections->bus = settings->bus;
    protections->awaits_main_file = settings->empty_main_file;
    paths->client_ca = settings->access.client_ca;
    paths->token_file = settings->access.token_file;
    paths->password_file = settings->access.password_file;
    paths->web_config_file = settings->access.web_config_file;
    if (arena_adopt(arena, &paths->client_ca) < 0 || arena_adopt(arena, &paths->token_file) < 0 ||
        arena_adopt(arena, &paths->password_file) < 0 || arena_adopt(arena, &paths->web_config_file) < 0 ||
        strings_add_all(arena, &protections->listen, &settings->listen) < 0)
        return -ENOMEM;
    return strings_add_all(arena, &protections->files, &settings->files_with_content);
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

static bool adds_suites(const Pairs *from, const Pairs *to)
{
    FOR_EACH(suite, *to)
        if (!suites_allow(from, suite->name, suite->value))
            return true;
    return from->n > 0 && to->n == 0;
}

static void add_to_list(Error *list, const char *weakening)
{
    error_append(list, "%s%s", *list->message ? " and " : "", weakening);
}

static void list_weaker_tls(const Protections *from, const Protections *to, Error *list)
{
    if (!from->uses_tls)
        return;
    if (from->requires_clients && !to->requires_clients)
        add_to_list(list, "let in clients without a certificate");
    if (!to->uses_tls) {
        add_to_list(list, "turn TLS off");
        return;
    }
    if (from->verifies_clients && !to->verifies_clients)
        add_to_list(list, "stop verifying the certificates of clients");
    if (from->limits_client_names &&
        (!to->limits_client_names || !is_subset(&to->client_names, &from->client_names)))
        add_to_list(list, "widen client_allowed_sans");
    if (to->versions.oldest < from->versions.oldest || to->versions.newest < from->versions.newest)
        add_to_list(list, "lower a version of TLS");
    if (adds_suites(&from->suites, &to->suites))
        add_to_list(list, "widen cipher_suites");
    if (from->curves.n > 0 && (to->curves.n == 0 || !is_subset(&to->curves, &from->curves)))
        add_to_list(list, "widen curve_preferences");
}

/* Returns what follows "max-age=N", or NULL if the value begins otherwise. */
static const char *take_max_age(const char *value, uint64_t *seconds)
{
    const char *digits = text_after(value, "max-age=");
    char *rest;

    if (!digits || !isdigit((unsigned char)*digits))
        return NULL;
    *seconds = strtoull(digits, &rest, 10);
    return rest;
}

static bool extends_hsts(const char *from, const char *to)
{
    uint64_t old_age = 0, new_age = 0;
    const char *old_rest = take_max_age(from, &old_age), *new_rest = take_max_age(to, &new_age);

    if (!old_rest || !new_rest || new_age < old_age)
        return false;
    return text_equal(new_rest, old_rest) ||
           (!*old_rest && text_equal_nocase(new_rest, "; includeSubDomains"));
}

/* Only what is plainly tighter counts. We do not judge a Content-Security-Policy, for one. */
static bool is_as_tight(const Pair *header, const char *value)
{
    if (text_equal(value, header->value))
        return true;
    if (text_equal(header->name, "X-Frame-Options"))
        return text_equal_nocase(value, "deny") || text_equal_nocase(value, header->value);
    return text_equal(header->name, "Strict-Transport-Security") && extends_hsts(header->value, value);
}

static bool keeps_header(const Pairs *headers, const Pair *old)
{
    FOR_EACH(header, *headers)
        if (text_equal(header->name, old->name))
            return is_as_tight(old, header->value);
    return false;
}

static void list_weaker_http(const Protections *from, const Protections *to, Error *list)
{
    if (from->asks_for_secret && !to->asks_for_secret)
        add_to_list(list, "turn authentication off");
    FOR_EACH(header, from->headers)
        if (!keeps_header(&to->headers, header)) {
            add_to_list(list, "drop or perhaps loosen the header ");
            error_append(list, "%s", header->name);
        }
    if (from->request_interval > 0 &&
        (to->request_interval < from->request_interval || to->request_burst > from->request_burst))
        add_to_list(list, "loosen rate_limit");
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

Error protections_list_weakenings(const Protections *from, const Protections *to)
{
    Error list = { "" };

    list_weaker_tls(from, to, &list);
    list_weaker_http(from, to, &list);

    /* The default address has only stood in for that of a main file which was empty. */
    bool main_file_is_back = from->awaits_main_file && !to->awaits_main_file;
    if (!main_file_is_back && widens_listen(&from->listen, &to->listen))
        add_to_list(&list, "listen on a further address");
    if (from->bus != BUS_SYSTEM && to->bus != BUS_NONE && to->bus != from->bus)
        add_to_list(&list, "answer on a further bus");
    if (uncovers_credentials(from, to))
        add_to_list(&list, "go back to credentials that a missing file had replaced");
    return list;
}

static bool weakens(const Protections *from, const Protections *to)
{
    return protections_list_weakenings(from, to).message[0] != '\0';
}

int guard_check(const Guard *guard, const Protections *wanted, Error *error)
{
    bool input_is_back =
        guard->before_loss.is_known && !protections_input_is_lost(&guard->before_loss, wanted);

    if (!weakens(&guard->in_force, wanted) || (input_is_back && !weakens(&guard->before_loss, wanted)))
        return 0;
    return error_set(error, -EINVAL, "the change would %s, which takes a reload that you ask for",
                     protections_list_weakenings(&guard->in_force, wanted).message);
}

void guard_advance(Guard *guard, Protections *protections, bool is_automatic)
{
    /* It tightens if going back would weaken. */
    bool tightens = is_automatic && weakens(protections, &guard->in_force);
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
