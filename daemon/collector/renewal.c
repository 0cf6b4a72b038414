#include "daemon/collector/renewal.h"

#include <time.h>

#include "daemon/collector/web.h"

static int check_protections(const Renewal *renewal, Secrets *secrets, const Settings *settings, Error *error)
{
    int r = protections_take_settings(&secrets->protections, settings);
    if (r < 0 || !renewal->guard)
        return r;

    const char *weakening = guard_find_weakening(renewal->guard, &secrets->protections);
    if (weakening)
        return error_set(error, -EINVAL, "the change would %s, which takes a reload that you ask for",
                         weakening);
    return 0;
}

static int check_certificates(const Renewal *renewal, Secrets *secrets, Error *error)
{
    int r = web_check_secrets(renewal->web_program, secrets, error);

    return r < 0 ? r : secrets_check_dates(secrets, &renewal->lifetimes, error);
}

/* Judges renewal->secrets, and drops them unless they pass. */
static int check_whole(Renewal *renewal, const Settings *settings, Error *error)
{
    Secrets *secrets = &renewal->secrets;

    int r = check_protections(renewal, secrets, settings, error);
    if (r == 0)
        r = check_certificates(renewal, secrets, error);

    renewal->known = (KnownSecrets){ .hash = r == 0 || r == -EINVAL ? secrets->hash : 0 };
    if (r == 0)
        return 0;
    int64_t valid_at = MAX(secrets->lifetimes.own.from, secrets->lifetimes.authorities.from);
    if (valid_at >= time(NULL))
        renewal->known.valid_at = valid_at;
    secrets_done(secrets);
    return r;
}

int renewal_read(Renewal *renewal, const Settings *settings, Error *error)
{
    int r = secrets_read(&renewal->secrets, &settings->access, error);

    return r < 0 ? r : check_whole(renewal, settings, error);
}

/* Adds the part to what is to come into force, if it has changed and is sound. */
static int renew_part(Renewal *renewal, const Settings *settings, unsigned part)
{
    CLEANUP(secrets_done) Secrets secrets = NO_SECRETS;
    bool is_first = renewal->secrets.file < 0;
    Error error = { "" };

    int r = secrets_read_part(&secrets, &settings->access, part,
                              is_first ? renewal->file : renewal->secrets.file, &error);
    if (r < 0 || secrets.hash == (is_first ? renewal->hash : renewal->secrets.hash))
        return r;

    if (part != SECRETS_TOKEN) {
        r = check_protections(renewal, &secrets, settings, &error);
        if (r < 0)
            return r;
        /* A file that is both at fault and cut short is half written, and no part of it is meant. */
        if (protections_input_is_lost(&renewal->guard->in_force, &secrets.protections))
            return 0;
    }
    if (part == SECRETS_TLS)
        r = check_certificates(renewal, &secrets, &error);
    else
        secrets.lifetimes = renewal->lifetimes;
    if (r == 0)
        SWAP(renewal->secrets, secrets);
    return r;
}

static bool is_known(const KnownSecrets *known, const Secrets *secrets)
{
    return secrets->hash == known->hash && (known->valid_at == 0 || time(NULL) < known->valid_at);
}

int renewal_look(Renewal *renewal, const Settings *settings, Error *error)
{
    /* The token has no protections to tell of, and the last part alone brings new lifetimes. */
    static const unsigned parts[] = { SECRETS_TOKEN, SECRETS_USERS, SECRETS_TLS };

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

    for (size_t i = 0; i < ELEMENTS(parts); i++) {
        int result = renew_part(renewal, settings, parts[i]);

        if (result < 0 &&
            result != -EINVAL) /* it says nothing about the files, so the next look tries again */
            renewal->known.hash = 0;
    }
    return r;
}
