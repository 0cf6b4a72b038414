/* The keys `tls` and `auth`: objects of texts, which merge across files. */
#include "config/keys.h"
#include "core/base/suggest.h"
#include "core/base/text.h"

enum { N_FIELDS = 3 };

typedef struct Field {
    const char *name;
    size_t offset;
    bool is_path;
} Field;

#define FIELD(name, is_path)                          \
    {                                                 \
#name, offsetof(GuardSettings, name), is_path \
    }

static const Field tls_fields[N_FIELDS] = { FIELD(certificate, true), FIELD(key, true),
                                            FIELD(client_ca, true) };
static const Field auth_fields[N_FIELDS] = { FIELD(token_file, true), FIELD(user, false),
                                             FIELD(password_file, true) };

static const char **value_of(const Settings *settings, const Field *field)
{
    return (const char **)(void *)((char *)&settings->guard + field->offset);
}

static int read_field(KeyInput *input, const Field *fields, const cJSON *item)
{
    const char *text = cJSON_GetStringValue(item), *credentials = getenv("CREDENTIALS_DIRECTORY");
    Suggestion suggestion = { .wanted = item->string };

    input->culprit = item;
    for (const Field *field = fields; field < fields + N_FIELDS; field++) {
        suggestion_offer(&suggestion, field->name);
        if (!text_equal(field->name, item->string))
            continue;
        if (!cJSON_IsNull(item) && (!text || !*text))
            return error_set(input->error, -EINVAL, "%s: expected %s", field->name,
                             field->is_path ? "the path of a file" : "a name");

        bool is_credential = text && field->is_path && *text != '/' && credentials;
        const char **value = value_of(input->settings, field);
        *value = text ? arena_printf(&input->settings->arena, "%s%s%s", is_credential ? credentials : "",
                                     is_credential ? "/" : "", text)
                      : NULL;
        return *value || !text ? 0 : -ENOMEM;
    }
    error_format(input->error, "unknown key '%s'", item->string);
    suggestion_append(&suggestion, input->error);
    return -EINVAL;
}

static int read_fields(KeyInput *input, const Field *fields, const cJSON *object)
{
    const cJSON *item;

    if (!cJSON_IsObject(object) && !cJSON_IsNull(object))
        return error_set(input->error, -EINVAL, "expected an object with %s, %s or %s, not %s",
                         fields[0].name, fields[1].name, fields[2].name, json_kind(object));
    for (size_t i = 0; cJSON_IsNull(object) && i < N_FIELDS; i++)
        *value_of(input->settings, &fields[i]) = NULL;
    cJSON_ArrayForEach(item, object) {
        int r = read_field(input, fields, item);
        if (r < 0)
            return r;
    }
    return 0;
}

static cJSON *write_fields(const Settings *settings, const Field *fields)
{
    cJSON *object = cJSON_CreateObject();
    bool complete = object;

    for (const Field *field = fields; complete && field < fields + N_FIELDS; field++)
        complete = !*value_of(settings, field) ||
                   cJSON_AddStringToObject(object, field->name, *value_of(settings, field));
    if (complete && object->child)
        return object;
    cJSON_Delete(object);
    return complete ? cJSON_CreateNull() : NULL;
}

int read_tls(KeyInput *input, const cJSON *value)
{
    return read_fields(input, tls_fields, value);
}

int read_auth(KeyInput *input, const cJSON *value)
{
    return read_fields(input, auth_fields, value);
}

cJSON *write_tls(const Settings *settings)
{
    return write_fields(settings, tls_fields);
}

cJSON *write_auth(const Settings *settings)
{
    return write_fields(settings, auth_fields);
}

/* Half a setting must not leave the endpoint open. */
int check_guard(const GuardSettings *guard, Error *error)
{
    if ((guard->certificate || guard->key || guard->client_ca) && !(guard->certificate && guard->key))
        return error_set(error, -EINVAL, "tls: expected both a certificate and a key");
    if (!guard->user != !guard->password_file)
        return error_set(error, -EINVAL, "auth: expected user and password_file together");
    if (guard->user && strchr(guard->user, ':'))
        return error_set(error, -EINVAL, "auth: basic authentication cannot have a colon in the user");
    return 0;
}
