#include "daemon/collector/secrets.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>

#include "core/base/file.h"
#include "core/base/hash.h"
#include "core/base/text.h"
#include "daemon/collector/policy_draft.h"

/* At the highest cost, checking one password takes about two seconds. */
enum { FILE_LIMIT = 4 << 20, LOWEST_COST = 4, HIGHEST_COST = 15 };

/* A longer token or password would not fit into a request's headers. */
enum { SECRET_LIMIT = 10 << 10 };

/* Wipes what may have been a key or a password. */
static void wipe(Buffer *buffer)
{
    if (buffer->data)
        explicit_bzero(buffer->data, buffer->room);
    buffer_done(buffer);
}

static void draft_done(PolicyDraft *draft)
{
    FOR_EACH(file, draft->files)
        wipe(file);
    arena_done(&draft->arena);
}

int draft_read_file(PolicyDraft *draft, const char *key, const char *path, Pem *content)
{
    if (!path || array_push(&draft->arena, &draft->files, (Buffer){ 0 }) < 0)
        return path ? -ENOMEM : 0;
    Buffer *file = &draft->files.items[draft->files.n - 1];

    int r = file_read(path, FILE_LIMIT, file);
    if (r < 0)
        return is_shortage(r)
                   ? r
                   : error_set(draft->error, -EINVAL, "%s: cannot read %s: %s", key, path, strerror(-r));
    *content = (Pem){ path, file->data, file->length };
    return 0;
}

int draft_add_hashed_user(PolicyDraft *draft, const char *name, const char *hash)
{
    int r = text_match_regex(hash, "[$]2[abxy][$][0-9]{2}[$][./A-Za-z0-9]{53}");
    if (r <= 0)
        return r
                   ?: error_set(
                          draft->error, -EINVAL,
                          "the password of '%s' is not a bcrypt hash; make one with 'htpasswd -nBC 10 \"\"'",
                          name);

    long cost = strtol(hash + strlen("$2y$"), NULL, 10);
    if (cost < LOWEST_COST || cost > HIGHEST_COST)
        return error_set(draft->error, -EINVAL, "the hash for '%s' has the cost %ld; expected %d to %d", name,
                         cost, LOWEST_COST, HIGHEST_COST);
    return array_push(&draft->arena, &draft->policy.users, (Pair){ name, hash });
}

static int read_line(PolicyDraft *draft, const char *path, char **line)
{
    Pem content = { 0 };

    int r = draft_read_file(draft, "auth", path, &content);
    if (r < 0 || !path)
        return r;

    char *text = draft->files.items[draft->files.n - 1].data;
    size_t mark = text_bom_length(text);
    text += mark;
    content.length -= mark;
    while (content.length > 0 && strchr("\r\n", text[content.length - 1]))
        text[--content.length] = '\0';
    if (content.length == 0)
        return error_set(draft->error, -EINVAL, "auth: %s is empty; expected the secret on one line", path);
    if (strcspn(text, "\r\n") < content.length)
        return error_set(draft->error, -EINVAL, "auth: %s is not plain text; expected the secret on one line",
                         path);
    if (content.length > SECRET_LIMIT)
        return error_set(draft->error, -EINVAL, "auth: %s is longer than %d KiB", path, SECRET_LIMIT >> 10);
    *line = text;
    return 0;
}

/* HTTP drops the blanks around a header's value, so no client could send a token that has any. */
static int add_token(PolicyDraft *draft, const AccessSettings *settings)
{
    char *line = NULL;

    int r = read_line(draft, settings->token_file, &line);
    if (r < 0 || !line)
        return r;
    draft->policy.token = text_trim(line);
    if (!*draft->policy.token)
        return error_set(draft->error, -EINVAL, "auth: %s has only blanks", settings->token_file);
    return 0;
}

/* A hash must never pass for the password itself. htpasswd puts the user before it. */
static int add_own_user(PolicyDraft *draft, const AccessSettings *settings)
{
    char *line = NULL;

    int r = read_line(draft, settings->password_file, &line);
    if (r < 0 || !line)
        return r;

    const char *colon = strchr(line, ':'), *hash = colon && colon[1] == '$' ? colon + 1 : line;
    if (is_bcrypt_hash(hash))
        r = draft_add_hashed_user(draft, settings->user, hash);
    else if ((r = text_match_regex(hash, "[$]([1567y]|apr1|argon2[a-z]*)[$].+[$].{22,}")) == 0)
        r = array_push(&draft->arena, &draft->policy.users, (Pair){ settings->user, line });
    else if (r > 0)
        r = error_set(draft->error, -EINVAL,
                      "expected a password or its bcrypt hash, not another kind of hash");
    return r == -EINVAL ? error_prefix(draft->error, r, "auth: %s", settings->password_file) : r;
}

static int add_own_tls(PolicyDraft *draft, const AccessSettings *settings)
{
    Policy *policy = &draft->policy;

    if (settings->client_ca)
        policy->asks_clients = policy->requires_clients = true;
    if (draft_wants(draft, SECRETS_CERTIFICATE)) {
        int r = draft_read_file(draft, "tls", settings->certificate, &policy->certificate);
        if (r == 0)
            r = draft_read_file(draft, "tls", settings->key, &policy->key);
        if (r < 0)
            return r;
    }
    if (!draft_wants(draft, SECRETS_AUTHORITIES))
        return 0;
    return draft_read_file(draft, "tls", settings->client_ca, &policy->client_ca);
}

static int add_web_config(PolicyDraft *draft, const AccessSettings *settings)
{
    int r = draft_read_web_config(draft, settings->web_config_file);
    if (r < 0)
        return r;

    if (settings->certificate && draft->policy.certificate.name)
        return error_set(draft->error, -EINVAL, "tls: %s sets up TLS too; keep one of them",
                         settings->web_config_file);
    FOR_EACH(user, draft->policy.users)
        if (text_equal(user->name, settings->user))
            return error_set(draft->error, -EINVAL, "auth: %s has the user '%s' too",
                             settings->web_config_file, user->name);
    return 0;
}

/* A part reads no file that it can do without, so that no fault in another holds it up. */
static int read_parts(PolicyDraft *draft, const AccessSettings *settings)
{
    bool wants_tls = draft_wants(draft, SECRETS_CERTIFICATE) || draft_wants(draft, SECRETS_AUTHORITIES);
    int r = 0;

    if (settings->web_config_file &&
        (draft_wants(draft, SECRETS_LISTS) || (wants_tls && !settings->certificate)))
        r = add_web_config(draft, settings);
    if (r == 0)
        r = add_own_tls(draft, settings);
    if (r == 0 && draft_wants(draft, SECRETS_TOKEN))
        r = add_token(draft, settings);
    if (r == 0 && draft_wants(draft, SECRETS_PASSWORD))
        r = add_own_user(draft, settings);
    return r;
}

/* Puts all that has not been read anew into the draft, from the sealed file of earlier secrets. */
static int keep_other_parts(PolicyDraft *draft, const AccessSettings *settings, int earlier)
{
    if (array_push(&draft->arena, &draft->files, (Buffer){ 0 }) < 0)
        return -ENOMEM;
    Buffer *words = &draft->files.items[draft->files.n - 1];

    /* The web process shares the file's offset, so that is not used. */
    struct stat status;
    if (fstat(earlier, &status) < 0)
        return negative_errno();
    size_t size = (size_t)status.st_size;
    char *bytes = buffer_reserve(words, size);
    if (!bytes || pread(earlier, bytes, size, 0) != (ssize_t)size)
        return -ENOMEM;

    Policy old;
    int r = policy_read(&old, &draft->arena, (WordReader){ bytes, bytes + size, false });
    return r < 0 ? r : draft_merge(draft, &old, settings->user);
}

static int make_sealed_file(const void *content, size_t size)
{
    CLEANUP(closep) int fd = memfd_create("perfstatd-secrets", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return negative_errno();

    ssize_t written = pwrite(fd, content, size, 0);
    if (written >= 0 && (size_t)written < size)
        return -ENOMEM;
    if (written < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0)
        return negative_errno();
    return steal_fd(&fd);
}

static int seal(Secrets *out, const PolicyDraft *draft)
{
    CLEANUP(secrets_done) Secrets secrets = NO_SECRETS;
    CLEANUP(wipe) Buffer words = { 0 };

    policy_write(&draft->policy, &words);
    int r = words.failed ? -ENOMEM : make_sealed_file(words.data, words.length);
    if (r < 0)
        return r;
    secrets.file = r;
    secrets.hash = hash_bytes(words.data, words.length);
    secrets.uses_tls = draft->policy.certificate.name;
    secrets.keeps_last_users = draft->keeps_last_users;

    if (draft_wants(draft, SECRETS_LISTS) &&
        protections_take_policy(&secrets.protections, &draft->policy, draft->web_config) < 0)
        return -ENOMEM;
    *out = NO_SECRETS;
    SWAP(*out, secrets);
    return 0;
}

int secrets_read(Secrets *secrets, const AccessSettings *settings, Error *error)
{
    return secrets_read_part(secrets, settings, ALL_SECRETS, -1, error);
}

int secrets_read_part(Secrets *secrets, const AccessSettings *settings, SecretsPart part, int earlier,
                      Error *error)
{
    CLEANUP(draft_done)
    PolicyDraft draft = { .error = error, .part = part, .policy.versions = DEFAULT_TLS_VERSIONS };

    int r = read_parts(&draft, settings);
    if (r == 0 && part != ALL_SECRETS)
        r = keep_other_parts(&draft, settings, earlier);
    return r < 0 ? r : seal(secrets, &draft);
}

void secrets_done(Secrets *secrets)
{
    closep(&secrets->file);
    protections_done(&secrets->protections);
}

static bool is_out_of_date(const Lifetime *lifetime)
{
    return lifetime->until != 0 && !lifetime_includes(lifetime, time(NULL));
}

static void describe_dates(Error *text, const char *subject, const Lifetime *lifetime)
{
    bool has_expired = lifetime->until < time(NULL);
    time_t date = (time_t)(has_expired ? lifetime->until : lifetime->from);
    struct tm parts = { 0 };
    char when[32] = "";

    gmtime_r(&date, &parts);
    strftime(when, sizeof(when), "%F %T UTC", &parts);
    error_format(text, "%s %s %s", subject, has_expired ? "expired on" : "is not valid before", when);
}

#define OWN "the TLS certificate, or one in its chain,"
#define AUTHORITIES "the last authority for the certificates of clients"

bool secrets_are_out_of_date(const Secrets *secrets)
{
    return is_out_of_date(&secrets->lifetimes.own) || is_out_of_date(&secrets->lifetimes.authorities);
}

Error secrets_describe_expiry(const Secrets *secrets)
{
    Error text;

    if (is_out_of_date(&secrets->lifetimes.own))
        describe_dates(&text, OWN, &secrets->lifetimes.own);
    else
        describe_dates(&text, AUTHORITIES, &secrets->lifetimes.authorities);
    return text;
}

static int check_replacement(const char *subject, const Lifetime *wanted, const Lifetime *in_force,
                             Error *error)
{
    if (!is_out_of_date(wanted) || !lifetime_includes(in_force, time(NULL)))
        return 0;
    describe_dates(error, subject, wanted);
    return -EINVAL;
}

int secrets_check_dates(const Secrets *secrets, const Lifetimes *in_force, Error *error)
{
    int r = check_replacement(OWN, &secrets->lifetimes.own, &in_force->own, error);
    if (r < 0)
        return r;
    return check_replacement(AUTHORITIES, &secrets->lifetimes.authorities, &in_force->authorities, error);
}
