/* The web configuration file of Prometheus's exporter-toolkit. What we cannot honour is refused by name. */
#include "core/base/duration.h"
#include "core/base/suggest.h"
#include "core/base/text.h"
#include "daemon/collector/policy_draft.h"
#include "daemon/collector/yaml_file.h"

typedef struct Config {
    PolicyDraft *draft;
    Policy *policy;
    const char *path;
    YamlFile *yaml;

    const char *needs_tls; /* some key that means nothing without a certificate */
    const char *client_type;
} Config;

/* Its value is read by one of the two functions. A table ends in a field without a key. */
typedef struct Field Field;
struct Field {
    const char *key;
    int (*read)(Config *config, const Field *field, const yaml_node_t *value);
    int (*read_mapping)(Config *config, const Field *children, const YamlEntries *entries);
    const Field *children;
    size_t offset;    /* of a Pem in the Policy */
    bool needs_value; /* for any other, null is as if the key were not there */
};

#define refuse(config, ...) error_set((config)->draft->error, -EINVAL, __VA_ARGS__)

static const char *const go_versions[] = { "TLS10", "TLS11", "TLS12", "TLS13" };

static int take_text(Config *config, const yaml_node_t *node, const char **text)
{
    if (!yaml_text(node))
        return refuse(config, "expected a text");
    *text = arena_strdup(&config->draft->arena, yaml_text(node));
    return *text ? 0 : -ENOMEM;
}

static int find_field(Config *config, const Field *fields, const char *key, const Field **found)
{
    Suggestion suggestion = { .wanted = key };

    for (*found = fields; (*found)->key; (*found)++) {
        if (text_equal((*found)->key, key))
            return 0;
        suggestion_offer(&suggestion, (*found)->key);
    }
    error_format(config->draft->error, "unknown key");
    suggestion_append(&suggestion, config->draft->error);
    return -EINVAL;
}

static bool is_overridden(const YamlEntries *entries, const YamlEntry *entry)
{
    for (const YamlEntry *later = entry + 1; later < entries->items + entries->n; later++)
        if (text_equal(later->key, entry->key))
            return true;
    return false;
}

/* Merging may give one key several mappings. In Go they add up, and null empties them. */
static int read_mapping_field(Config *config, const Field *field, const YamlEntries *siblings)
{
    YamlEntries entries = { 0 };

    FOR_EACH(sibling, *siblings) {
        if (!text_equal(sibling->key, field->key))
            continue;
        if (yaml_is_null(sibling->value)) {
            entries.n = 0;
            continue;
        }
        config->yaml->culprit = sibling->key_node;
        int r = yaml_file_add_entries(config->yaml, sibling->value, &entries);
        if (r < 0)
            return r;
    }
    return field->read_mapping(config, field->children, &entries);
}

static int read_section(Config *config, const Field *fields, const YamlEntries *entries)
{
    FOR_EACH(entry, *entries) {
        const Field *field;

        if (is_overridden(entries, entry))
            continue;
        config->yaml->culprit = entry->key_node;
        int r = find_field(config, fields, entry->key, &field);
        if (r < 0)
            return r;

        if (field->read_mapping)
            r = read_mapping_field(config, field, entries);
        else if (field->needs_value || !yaml_is_null(entry->value))
            r = field->read(config, field, entry->value);
        if (r < 0)
            return r;
    }
    return 0;
}

static int visit_items(Config *config, const Field *field, const yaml_node_t *list,
                       int (*visit)(Config *config, const char *item))
{
    if (list->type != YAML_SEQUENCE_NODE)
        return refuse(config, "expected a list");
    if (list->data.sequence.items.top - list->data.sequence.items.start > YAML_ENTRY_LIMIT)
        return refuse(config, "more than %d entries", YAML_ENTRY_LIMIT);
    for (const yaml_node_item_t *item = list->data.sequence.items.start; item < list->data.sequence.items.top;
         item++) {
        const char *text = NULL;

        config->needs_tls = field->key;
        int r = take_text(config, yaml_file_node(config->yaml, *item), &text);
        if (r == 0)
            r = visit(config, text);
        if (r < 0)
            return r;
    }
    return 0;
}

/* A key that ends in _file names one, relative to this file. The others have the PEM text itself. */
static int read_pem(Config *config, const Field *field, const yaml_node_t *value)
{
    Pem *pem = (Pem *)(void *)((char *)config->policy + field->offset);
    const char *slash = strrchr(config->path, '/'), *text = NULL;

    int r = take_text(config, value, &text);
    if (r < 0 || !*text)
        return r;
    if (pem->name)
        return refuse(config, "it is given both as a file and as text");
    config->needs_tls = field->key;
    if (!text_ends_with(field->key, "_file")) {
        *pem = (Pem){ field->key, text, strlen(text) };
        return 0;
    }
    if (!draft_wants(config->draft,
                     pem == &config->policy->client_ca ? SECRETS_AUTHORITIES : SECRETS_CERTIFICATE)) {
        pem->name = text;
        return 0;
    }
    const char *path =
        arena_printf(&config->draft->arena, "%.*s%s",
                     slash && *text != '/' ? (int)(slash - config->path) + 1 : 0, config->path, text);
    return path ? draft_read_file(config->draft, "tls", path, pem) : -ENOMEM;
}

static int read_client_type(Config *config, const Field *field, const yaml_node_t *value)
{
    static const char *const types[] = {
        "NoClientCert",      "RequestClientCert",       "RequireAnyClientCert",
        "RequireClientCert", "VerifyClientCertIfGiven", "RequireAndVerifyClientCert"
    };

    if (text_equal(yaml_text(value), ""))
        return 0;
    for (size_t i = 0; i < ELEMENTS(types); i++)
        if (text_equal(types[i], yaml_text(value))) {
            config->client_type = types[i];
            config->policy->asks_clients = i > 0;
            config->policy->requires_clients = text_after(types[i], "Require") != NULL;
            config->needs_tls = i > 0 ? field->key : config->needs_tls;
            return 0;
        }
    return refuse(config, "expected RequireAndVerifyClientCert, or NoClientCert or another of Go's names");
}

static int add_client_name(Config *config, const char *name)
{
    return array_push(&config->draft->arena, &config->policy->client_names, name);
}

/* An empty list admits nobody. */
static int read_client_names(Config *config, const Field *field, const yaml_node_t *value)
{
    config->policy->limits_client_names = true;
    return visit_items(config, field, value, add_client_name);
}

static int read_version(Config *config, const Field *field, const yaml_node_t *value)
{
    TlsVersions *versions = &config->policy->versions;

    config->needs_tls = field->key;
    for (unsigned i = 0; i < ELEMENTS(go_versions); i++)
        if (text_equal(go_versions[i], yaml_text(value))) {
            *(text_after(field->key, "min") ? &versions->oldest : &versions->newest) = i;
            return 0;
        }
    return refuse(config, "expected TLS10, TLS11, TLS12 or TLS13");
}

/* As in Go, those of TLS 1.3 may be named, but cannot be chosen. */
static int add_suite(Config *config, const char *name)
{
    static const Pair exchanges[] = { { "TLS_ECDHE_ECDSA_WITH_", "ECDHE-ECDSA" },
                                      { "TLS_ECDHE_RSA_WITH_", "ECDHE-RSA" },
                                      { "TLS_RSA_WITH_", RSA_EXCHANGE },
                                      { "TLS_", "TLS1.3" } };
    static const Pair ciphers[] = { { "AES_128_GCM_SHA256", "AES-128-GCM" },
                                    { "AES_256_GCM_SHA384", "AES-256-GCM" },
                                    { "CHACHA20_POLY1305_SHA256", "CHACHA20-POLY1305" },
                                    { "AES_128_CBC_SHA", "AES-128-CBC" },
                                    { "AES_256_CBC_SHA", "AES-256-CBC" } };

    for (const Pair *exchange = exchanges; exchange < exchanges + ELEMENTS(exchanges); exchange++)
        for (const Pair *cipher = ciphers; cipher < ciphers + ELEMENTS(ciphers); cipher++)
            if (text_equal(text_after(name, exchange->name), cipher->name))
                return array_push(&config->draft->arena, &config->policy->suites,
                                  (Pair){ exchange->value, cipher->value });
    return refuse(config, "the suite '%s' is unknown, or too weak", name);
}

static int read_suites(Config *config, const Field *field, const yaml_node_t *value)
{
    return visit_items(config, field, value, add_suite);
}

static int add_curve(Config *config, const char *name)
{
    static const Pair curves[] = { { "CurveP256", "SECP256R1" },
                                   { "CurveP384", "SECP384R1" },
                                   { "CurveP521", "SECP521R1" },
                                   { "X25519", "X25519" } };

    for (size_t i = 0; i < ELEMENTS(curves); i++)
        if (text_equal(name, curves[i].name))
            return array_push(&config->draft->arena, &config->policy->curves, curves[i].value);
    return refuse(config, "expected CurveP256, CurveP384, CurveP521 or X25519, not '%s'", name);
}

static int read_curves(Config *config, const Field *field, const yaml_node_t *value)
{
    return visit_items(config, field, value, add_curve);
}

/* Go ignores the preference too, and HTTP/2 is only an offer, so neither changes who may do what. */
static int read_idle_switch(Config *config, const Field *field, const yaml_node_t *value)
{
    return yaml_text(value) && text_list_has("true false yes no on off y n", ' ', yaml_text(value))
               ? 0
               : refuse(config, "expected true or false");
}

static int read_header(Config *config, const Field *field, const yaml_node_t *value)
{
    const char *text = NULL;

    int r = take_text(config, value, &text);
    if (r < 0)
        return r;
    if (text_equal(field->key, "X-Frame-Options") && !text_list_has("deny sameorigin", ' ', text))
        return refuse(config, "expected deny or sameorigin");
    if (text_equal(field->key, "X-Content-Type-Options") && !text_equal(text, "nosniff"))
        return refuse(config, "expected nosniff");

    /* A long policy may be written over several lines. */
    for (char *c = (char *)text; *c; c++)
        *c = (char)((unsigned char)*c < ' ' ? ' ' : *c);
    text = text_trim((char *)text);
    return *text ? array_push(&config->draft->arena, &config->policy->headers, (Pair){ field->key, text })
                 : 0;
}

static int read_user(Config *config, const YamlEntry *user)
{
    const char *name = NULL, *hash = NULL;

    if (strchr(user->key, ':'))
        return refuse(config, "basic authentication cannot have a colon in the user");
    int r = take_text(config, user->key_node, &name);
    if (r == 0)
        r = take_text(config, user->value, &hash);
    if (r < 0)
        return r;
    return draft_add_hashed_user(config->draft, name, text_trim((char *)hash));
}

/* Go does not let a merge override a user. */
static int read_users(Config *config, const Field *unused, const YamlEntries *users)
{
    FOR_EACH(user, *users) {
        config->yaml->culprit = user->key_node;

        int r = yaml_file_refuse_repeat(config->yaml, users, user);
        if (r == 0)
            r = read_user(config, user);
        if (r < 0)
            return r;
    }
    return 0;
}

static int read_interval(Config *config, const Field *field, const yaml_node_t *value)
{
    const char *text = yaml_text(value) ?: "";

    if (text_equal(text, "0") ||
        (text[strspn(text, "0123456789.")] && duration_parse(text, &config->policy->request_interval) == 0 &&
         config->policy->request_interval <= 24 * HOUR))
        return 0;
    return refuse(config, "expected a time of up to 24h, such as 100ms or 1s");
}

static int read_burst(Config *config, const Field *field, const yaml_node_t *value)
{
    return text_to_u64(yaml_text(value) ?: "", &config->policy->request_burst) == 0
               ? 0
               : refuse(config, "expected a whole number");
}

static const Field tls_fields[] = {
    { "cert_file", .read = read_pem, .offset = offsetof(Policy, certificate) },
    { "cert", .read = read_pem, .offset = offsetof(Policy, certificate) },
    { "key_file", .read = read_pem, .offset = offsetof(Policy, key) },
    { "key", .read = read_pem, .offset = offsetof(Policy, key) },
    { "client_ca_file", .read = read_pem, .offset = offsetof(Policy, client_ca) },
    { "client_ca", .read = read_pem, .offset = offsetof(Policy, client_ca) },
    { "client_auth_type", .read = read_client_type },
    { "client_allowed_sans", .read = read_client_names },
    { "min_version", .read = read_version },
    { "max_version", .read = read_version },
    { "cipher_suites", .read = read_suites },
    { "curve_preferences", .read = read_curves },
    { "prefer_server_cipher_suites", .read = read_idle_switch },
    { 0 },
};
static const Field header_fields[] = {
    { "Content-Security-Policy", .read = read_header },
    { "Strict-Transport-Security", .read = read_header },
    { "X-XSS-Protection", .read = read_header },
    { "X-Frame-Options", .read = read_header, .needs_value = true },
    { "X-Content-Type-Options", .read = read_header, .needs_value = true },
    { 0 },
};
static const Field http_fields[] = { { "http2", .read = read_idle_switch },
                                     { "headers", .read_mapping = read_section, .children = header_fields },
                                     { 0 } };
static const Field rate_fields[] = { { "interval", .read = read_interval },
                                     { "burst", .read = read_burst },
                                     { 0 } };
static const Field sections[] = {
    { "tls_server_config", .read_mapping = read_section, .children = tls_fields },
    { "http_server_config", .read_mapping = read_section, .children = http_fields },
    { "basic_auth_users", .read_mapping = read_users },
    { "rate_limit", .read_mapping = read_section, .children = rate_fields },
    { 0 },
};

/* What looks like a protection must not quietly be none. */
static int finish(Config *config)
{
    Policy *policy = config->policy;
    bool verifies = strstr(config->client_type, "Verify");

    config->yaml->culprit = NULL;
    if (config->needs_tls && !(policy->certificate.name && policy->key.name))
        return refuse(config, "%s needs both cert_file and key_file", config->needs_tls);
    if (!policy->asks_clients && (policy->client_ca.name || policy->limits_client_names))
        return refuse(config, "%s needs a client_auth_type, such as RequireAndVerifyClientCert",
                      policy->client_ca.name ? "client_ca_file" : "client_allowed_sans");
    if (verifies && !policy->client_ca.name)
        return refuse(config,
                      "client_auth_type %s needs client_ca_file; the system's authorities are not used",
                      config->client_type);
    if (policy->versions.oldest > policy->versions.newest)
        return refuse(config, "max_version is below min_version, which is %s",
                      go_versions[policy->versions.oldest]);
    if (policy->request_interval > 0 && policy->request_burst == 0)
        return refuse(config, "rate_limit needs a burst of 1 or more, or no request could pass");

    if (!verifies)
        policy->client_ca = (Pem){ 0 };
    policy->requires_clients |= policy->limits_client_names;
    return 0;
}

static int read_root(Config *config, const yaml_node_t *root)
{
    YamlEntries entries = { 0 };

    int r = yaml_file_add_entries(config->yaml, root, &entries);
    if (r == 0)
        r = read_section(config, sections, &entries);
    if (r == 0)
        r = finish(config);
    if (r != -EINVAL)
        return r;

    const yaml_node_t *culprit = config->yaml->culprit;
    if (!culprit)
        return error_prefix(config->draft->error, r, "%s", config->path);
    return error_prefix(config->draft->error, r, "%s:%zu: %.100s", config->path, culprit->start_mark.line + 1,
                        yaml_text(culprit) ?: "a key");
}

int draft_read_web_config(PolicyDraft *draft, const char *path)
{
    CLEANUP(yaml_file_done) YamlFile yaml = { 0 };
    Config config = { draft, &draft->policy, path, &yaml, .client_type = "" };
    Pem file;

    int r = draft_read_file(draft, "web_config_file", path, &file);
    if (r == 0)
        r = yaml_file_parse(&yaml, path, file.bytes, file.length, draft->error);
    if (r < 0)
        return r;

    draft->web_config = file.bytes;
    const yaml_node_t *root = yaml_file_root(&yaml);
    return root ? read_root(&config, root) : 0;
}
