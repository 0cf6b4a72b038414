#include "daemon/collector/renewal.h"

#include <time.h>

#include "core/base/hash.h"
#include "daemon/collector/web.h"

/* The guard needs the web configuration's latest text, so even a new comment in it is a change. */
static uint64_t hash_with_text(const Secrets *secrets)
{
    const char *text = secrets->protections.web_config ?: "";

    return secrets->hash ^ hash_bytes(text, strlen(text));
}

/* If one is not valid yet, it also notes when to judge them again. */
static int check_certificates(Renewal *renewal, Secrets *secrets, Error *error)
{
    int r = web_check_secrets(renewal->web_program, secrets, error);
    if (r < 0)
        return r;

    int64_t valid_at = MAX(secrets->lifetimes.own.from, secrets->lifetimes.authorities.from);
    int64_t *earliest = &renewal->known.valid_at;
    if (valid_at > time(NULL) && (*earliest == 0 || valid_at < *earliest))
        *earliest = valid_at;
    return secrets_check_dates(secrets, &renewal->lifetimes, error);
}

/* Judges renewal->secrets, and drops them unless they pass. */
static int check_whole(Renewal *renewal, const Settings *settings, Error *error)
{
    Secrets *secrets = &renewal->secrets;

    renewal->known = (KnownSecrets){ 0 };
    int r = protections_take_settings(&secrets->protections, settings);
    if (r == 0 && renewal->guard)
        r = guard_check(renewal->guard, &secrets->protections, error);
    if (r == 0)
        r = check_certificates(renewal, secrets, error);

    if (r == 0 || r == -EINVAL)
        renewal->known.hash = hash_with_text(secrets);
    if (r < 0)
        secrets_done(secrets);
    return r;
}

int renewal_read(Renewal *renewal, const Settings *settings, Error *error)
{
    int r = secrets_read(&renewal->secrets, &settings->access, error);

    return r < 0 ? r : check_whole(renewal, settings, error);
}

/* Adds the part to what is to come into force. -EINVAL if some of it stays as it was, against its files. */
static int renew_part(Renewal *renewal, const Settings *settings, SecretsPart part)
{
    CLEANUP(secrets_done) Secrets secrets = NO_SECRETS;
    bool is_first = renewal->secrets.file < 0;
    Error error = { "" };

    int r = secrets_read_part(&secrets, &settings->access, part,
                              is_first ? renewal->file : renewal->secrets.file, &error);
    if (r < 0)
        return r;
    bool has_changed = secrets.hash != (is_first ? renewal->hash : renewal->secrets.hash);
    secrets.lifetimes = is_first ? renewal->lifetimes : renewal->secrets.lifetimes;

    if (part == SECRETS_LISTS)
        r = protections_take_settings(&secrets.protections, settings);
    else if (has_changed && (part == SECRETS_AUTHORITIES || part == SECRETS_CERTIFICATE))
        r = check_certificates(renewal, &secrets, &error);
    if (r < 0)
        return r;

    /* The guard is told of a new text even if the policy is the same, unless that text is only a stump. */
    bool has_text =
        part == SECRETS_LISTS && !protections_input_is_lost(&renewal->guard->in_force, &secrets.protections);
    r = secrets.keeps_last_users ? -EINVAL : 0;
    if (has_changed || has_text)
        SWAP(renewal->secrets, secrets);
    return r;
}

static void renew_parts(Renewal *renewal, const Settings *settings, Error *error)
{
    const AccessSettings *access = &settings->access;
    const Protections *in_force = &renewal->guard->in_force;

    /* Each builds on the one before it. The lists come last, since only they bring protections for the guard,
     * and a later part would drop those. */
    const struct {
        SecretsPart part;
        bool is_in_use;
        const char *credentials; /* of clients, or NULL */
    } parts[] = {
        { SECRETS_TOKEN, access->token_file, "the token" },
        { SECRETS_PASSWORD, access->password_file, "the password" },
        { SECRETS_AUTHORITIES, in_force->verifies_clients, "the clients' authorities" },
        { SECRETS_CERTIFICATE, in_force->uses_tls, NULL },
        { SECRETS_LISTS, access->web_config_file, "the web configuration's users or client names" },
    };

    for (size_t i = 0; i < ELEMENTS(parts); i++) {
        int r = parts[i].is_in_use ? renew_part(renewal, settings, parts[i].part) : 0;

        if (r < 0 && parts[i].credentials)
            error_append(error, "; any revocation of %s has not taken effect", parts[i].credentials);
        if (r < 0 && r != -EINVAL) /* it says nothing about the files, so the next look tries again */
            renewal->known.hash = 0;
    }
}

static bool is_known(const KnownSecrets *known, const Secrets *secrets)
{
    return hash_with_text(secrets) == known->hash && (known->valid_at == 0 || time(NULL) < known->valid_at);
}

int renewal_look(Renewal *renewal, const Settings *settings, Error *error)
{
    int r = secrets_read(&renewal->secrets, &settings->access, error);
    if (r == 0 && is_known(&renewal->known, &renewal->secrets)) {
        renewal->is_unchanged = true;
        secrets_done(&renewal->secrets);
        return 0;
    }
    if (r == 0)
        r = check_whole(renewal, settings, error);
    else
        renewal->known = (KnownSecrets){ 0 };
    if (r == 0 || is_shortage(r))
        return r;

    if (!*error->message)
        error_format(error, "%s", strerror(-r));
    renew_parts(renewal, settings, error);
    return r;
}
