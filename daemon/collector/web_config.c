/* The web configuration file of Prometheus's exporter-toolkit. What we cannot honour is refused by name. */
#include <yaml.h>

#include "core/base/duration.h"
#include "core/base/suggest.h"
#include "core/base/text.h"
#include "daemon/collector/policy_draft.h"

/* libyaml's time grows with the square of the depth. */
enum { SIZE_LIMIT = 1 << 20, BRACKET_LIMIT = 1000, ENTRY_LIMIT = 1000 };

typedef struct Config {
    PolicyDraft *draft;
    Policy *policy;
    const char *path;
    yaml_document_t document;
    const yaml_node_t *culprit; /* the key that an error is about */

    const char *needs_tls; /* some key that means nothing without a certificate */
    const char *client_type;
    size_t least_version, most_version;
} Config;

typedef struct Field Field;
struct Field {
    const char *key;
    int (*read)(Config *config, const Field *field, const yaml_node_t *value);
    size_t offset;         /* of a Pem in the Policy */
    const Field *children; /* of a section. A table ends in one without a key */
};

#define refuse(config, ...) error_set((config)->draft->error, -EINVAL, __VA_ARGS__)

static const char *const go_versions[] = { "TLS10", "TLS11", "TLS12", "TLS13" };
static const char *const versions[] = { "TLS1.0", "TLS1.1", "TLS1.2", "TLS1.3" };

static const yaml_node_t *node_at(Config *config, int index)
{
    return yaml_document_get_node(&config->document, index);
}

/* NULL unless it is a scalar. */
static const char *text_of(const yaml_node_t *node)
{
    const char *text = node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;

    return text && strlen(text) == node->data.scalar.length ? text : NULL;
}

static bool is_null(const yaml_node_t *node)
{
    return !node ||
           (text_of(node) && (!*text_of(node) || (node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
                                                  text_list_has("~ null", ' ', text_of(node)))));
}

static int take_text(Config *config, const yaml_node_t *node, const char **text)
{
    if (!text_of(node))
        return refuse(config, "expected a text");
    *text = arena_strdup(&config->draft->arena, text_of(node));
    return *text ? 0 : -ENOMEM;
}

/* Calls `visit` for each entry of a mapping. */
static int visit_entries(Config *config, const yaml_node_t *mapping, const Field *fields,
                         int (*visit)(Config *config, const Field *fields, const char *key,
                                      const yaml_node_t *value))
{
    if (mapping->type != YAML_MAPPING_NODE)
        return refuse(config, "expected lines of the form 'key: value'");
    const yaml_node_pair_t *first = mapping->data.mapping.pairs.start, *end = mapping->data.mapping.pairs.top;
    if (end - first > ENTRY_LIMIT)
        return refuse(config, "more than %d entries", ENTRY_LIMIT);

    for (const yaml_node_pair_t *pair = first; pair < end; pair++) {
        const char *key = NULL;

        config->culprit = node_at(config, pair->key);
        int r = take_text(config, config->culprit, &key);
        for (const yaml_node_pair_t *earlier = first; r == 0 && earlier < pair; earlier++)
            if (text_equal(text_of(node_at(config, earlier->key)), key))
                r = refuse(config, "it is already set on line %zu",
                           node_at(config, earlier->key)->start_mark.line + 1);
        r = r ?: visit(config, fields, key, node_at(config, pair->value));
        if (r < 0)
            return r;
    }
    return 0;
}

static int visit_field(Config *config, const Field *fields, const char *key, const yaml_node_t *value)
{
    Suggestion suggestion = { .wanted = key };

    for (const Field *field = fields; field->key; field++) {
        if (text_equal(field->key, key))
            return is_null(value) ? 0 : field->read(config, field, value);
        suggestion_offer(&suggestion, field->key);
    }
    error_format(config->draft->error, "unknown key");
    suggestion_append(&suggestion, config->draft->error);
    return -EINVAL;
}

static int read_section(Config *config, const Field *field, const yaml_node_t *value)
{
    return visit_entries(config, value, field->children, visit_field);
}

static int visit_items(Config *config, const Field *field, const yaml_node_t *list,
                       int (*visit)(Config *config, const char *item))
{
    if (list->type != YAML_SEQUENCE_NODE)
        return refuse(config, "expected a list");
    if (list->data.sequence.items.top - list->data.sequence.items.start > ENTRY_LIMIT)
        return refuse(config, "more than %d entries", ENTRY_LIMIT);
    for (const yaml_node_item_t *item = list->data.sequence.items.start; item < list->data.sequence.items.top;
         item++) {
        const char *text = NULL;

        config->needs_tls = field->key;
        int r = take_text(config, node_at(config, *item), &text) ?: visit(config, text);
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

    int r = pem->name ? refuse(config, "it is given both as a file and as text")
                      : take_text(config, value, &text);
    if (r < 0)
        return r;
    config->needs_tls = field->key;
    if (!text_ends_with(field->key, "_file")) {
        *pem = (Pem){ field->key, text, strlen(text) };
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

    for (size_t i = 0; i < ELEMENTS(types); i++)
        if (text_equal(types[i], text_of(value))) {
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

static int read_client_names(Config *config, const Field *field, const yaml_node_t *value)
{
    return visit_items(config, field, value, add_client_name);
}

static int read_version(Config *config, const Field *field, const yaml_node_t *value)
{
    config->needs_tls = field->key;
    for (size_t i = 0; i < ELEMENTS(go_versions); i++)
        if (text_equal(go_versions[i], text_of(value))) {
            *(text_after(field->key, "min") ? &config->least_version : &config->most_version) = i;
            return 0;
        }
    return refuse(config, "expected TLS10, TLS11, TLS12 or TLS13");
}

/* As in Go, those of TLS 1.3 may be named, but cannot be chosen. */
static int add_suite(Config *config, const char *name)
{
    static const Pair exchanges[] = { { "TLS_ECDHE_ECDSA_WITH_", "ECDHE-ECDSA" },
                                      { "TLS_ECDHE_RSA_WITH_", "ECDHE-RSA" },
                                      { "TLS_RSA_WITH_", "RSA" },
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
    return text_of(value) && text_list_has("true false yes no on off y n", ' ', text_of(value))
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

static int visit_user(Config *config, const Field *fields, const char *name, const yaml_node_t *value)
{
    const char *hash = NULL;

    if (strchr(name, ':'))
        return refuse(config, "basic authentication cannot have a colon in the user");
    return take_text(config, value, &hash)
               ?: draft_add_hashed_user(config->draft, name, text_trim((char *)hash));
}

static int read_users(Config *config, const Field *field, const yaml_node_t *value)
{
    return visit_entries(config, value, NULL, visit_user);
}

static int read_interval(Config *config, const Field *field, const yaml_node_t *value)
{
    const char *text = text_of(value) ?: "";

    if (text_equal(text, "0") ||
        (text[strspn(text, "0123456789.")] && duration_parse(text, &config->policy->request_interval) == 0 &&
         config->policy->request_interval <= 24 * HOUR))
        return 0;
    return refuse(config, "expected a time of up to 24h, such as 100ms or 1s");
}

static int read_burst(Config *config, const Field *field, const yaml_node_t *value)
{
    return text_to_u64(text_of(value) ?: "", &config->policy->request_burst) == 0
               ? 0
               : refuse(config, "expected a whole number");
}

static const Field tls_fields[] = {
    { "cert_file", read_pem, offsetof(Policy, certificate), NULL },
    { "cert", read_pem, offsetof(Policy, certificate), NULL },
    { "key_file", read_pem, offsetof(Policy, key), NULL },
    { "key", read_pem, offsetof(Policy, key), NULL },
    { "client_ca_file", read_pem, offsetof(Policy, client_ca), NULL },
    { "client_ca", read_pem, offsetof(Policy, client_ca), NULL },
    { "client_auth_type", read_client_type, 0, NULL },
    { "client_allowed_sans", read_client_names, 0, NULL },
    { "min_version", read_version, 0, NULL },
    { "max_version", read_version, 0, NULL },
    { "cipher_suites", read_suites, 0, NULL },
    { "curve_preferences", read_curves, 0, NULL },
    { "prefer_server_cipher_suites", read_idle_switch, 0, NULL },
    { 0 },
};
static const Field header_fields[] = {
    { "Content-Security-Policy", read_header, 0, NULL },
    { "Strict-Transport-Security", read_header, 0, NULL },
    { "X-XSS-Protection", read_header, 0, NULL },
    { "X-Frame-Options", read_header, 0, NULL },
    { "X-Content-Type-Options", read_header, 0, NULL },
    { 0 },
};
static const Field http_fields[] = { { "http2", read_idle_switch, 0, NULL },
                                     { "headers", read_section, 0, header_fields },
                                     { 0 } };
static const Field rate_fields[] = { { "interval", read_interval, 0, NULL },
                                     { "burst", read_burst, 0, NULL },
                                     { 0 } };
static const Field sections[] = {
    { "tls_server_config", read_section, 0, tls_fields },
    { "http_server_config", read_section, 0, http_fields },
    { "basic_auth_users", read_users, 0, NULL },
    { "rate_limit", read_section, 0, rate_fields },
    { 0 },
};

/* What looks like a protection must not quietly be none. */
static int finish(Config *config)
{
    Policy *policy = config->policy;
    bool verifies = strstr(config->client_type, "Verify");

    config->culprit = NULL;
    if (config->needs_tls && !(policy->certificate.name && policy->key.name))
        return refuse(config, "%s needs both cert_file and key_file", config->needs_tls);
    if (!policy->asks_clients && (policy->client_ca.name || policy->client_names.n > 0))
        return refuse(config, "%s needs a client_auth_type, such as RequireAndVerifyClientCert",
                      policy->client_ca.name ? "client_ca_file" : "client_allowed_sans");
    if (verifies && !policy->client_ca.name)
        return refuse(config,
                      "client_auth_type %s needs client_ca_file; the system's authorities are not used",
                      config->client_type);
    if (config->least_version > config->most_version)
        return refuse(config, "max_version is below min_version, which is %s",
                      go_versions[config->least_version]);
    if (policy->request_interval > 0 && policy->request_burst == 0)
        return refuse(config, "rate_limit needs a burst of 1 or more, or no request could pass");

    if (!verifies)
        policy->client_ca = (Pem){ 0 };
    policy->requires_clients |= policy->client_names.n > 0;
    int r = 0;
    for (size_t i = config->most_version + 1; config->needs_tls && r == 0 && i > config->least_version; i--)
        r = array_push(&config->draft->arena, &policy->versions, versions[i - 1]);
    return r;
}

static int load_document(Config *config, yaml_parser_t *parser, yaml_document_t *document)
{
    if (yaml_parser_load(parser, document))
        return 0;
    if (parser->error == YAML_MEMORY_ERROR || !parser->problem)
        return -ENOMEM;
    if (parser->error == YAML_READER_ERROR)
        return refuse(config, "%s: %s; save the file as UTF-8", config->path, parser->problem);
    return refuse(config, "%s:%zu: this is not YAML: %s%s", config->path, parser->problem_mark.line + 1,
                  parser->problem, *parser->buffer.pointer == '\t' ? "; indent with blanks, not tabs" : "");
}

static int read_documents(Config *config, yaml_parser_t *parser)
{
    CLEANUP(yaml_document_delete) yaml_document_t second = { 0 };

    int r = load_document(config, parser, &config->document) ?: load_document(config, parser, &second);
    if (r < 0)
        return r;
    if (!is_null(yaml_document_get_root_node(&second)))
        return refuse(config, "%s:%zu: a second document, whose settings would be ignored", config->path,
                      second.start_mark.line + 1);

    const yaml_node_t *root = yaml_document_get_root_node(&config->document);
    r = is_null(root) ? 0 : visit_entries(config, root, sections, visit_field) ?: finish(config);
    if (r == -EINVAL && config->culprit)
        return error_prefix(config->draft->error, r, "%s:%zu: %.100s", config->path,
                            config->culprit->start_mark.line + 1, text_of(config->culprit) ?: "a key");
    return r == -EINVAL ? error_prefix(config->draft->error, r, "%s", config->path) : r;
}

int draft_read_web_config(PolicyDraft *draft, const char *path)
{
    Config config = { draft, &draft->policy, path, .client_type = "", .least_version = 2, .most_version = 3 };
    yaml_parser_t parser;
    size_t n_brackets = 0;
    Pem file;

    int r = draft_read_file(draft, "web_config_file", path, &file);
    if (r < 0)
        return r;
    for (size_t i = 0; i < file.length; i++)
        n_brackets += file.bytes[i] == '[' || file.bytes[i] == '{';
    if (file.length > SIZE_LIMIT || n_brackets > BRACKET_LIMIT)
        return refuse(&config, "%s: the file is larger than %d MiB, or has more than %d brackets", path,
                      SIZE_LIMIT >> 20, BRACKET_LIMIT);

    if (!yaml_parser_initialize(&parser))
        return -ENOMEM;
    yaml_parser_set_input_string(&parser, (const unsigned char *)file.bytes, file.length);
    r = read_documents(&config, &parser);
    yaml_document_delete(&config.document);
    yaml_parser_delete(&parser);
    return r;
}
