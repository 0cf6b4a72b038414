/* The keys `tls` and `auth`, which are objects of texts and merge across files; and `web_config_file`. */
#include "config/values.h"
#include "core/base/text.h"

static const char **value_at(const Settings *settings, size_t offset)
{
    return (const char **)(void *)((char *)&settings->access + offset);
}

static int read_text(KeyInput *input, const cJSON *item, const char *directory, const char *what)
{
    const char *text = cJSON_GetStringValue(item), **value = value_at(input->settings, input->offset);

    if (!cJSON_IsNull(item) && (!text || !*text))
        return error_set(input->error, -EINVAL, "expected %s", what);
    *value = text && directory && *text != '/'
                 ? arena_printf(&input->settings->arena, "%s/%s", directory, text)
             : text ? arena_strdup(&input->settings->arena, text)
                    : NULL;
    return *value || !text ? 0 : -ENOMEM;
}

static int read_path(KeyInput *input, const cJSON *item)
{
    return read_text(input, item, getenv("CREDENTIALS_DIRECTORY"), "the path of a file");
}

static int read_name(KeyInput *input, const cJSON *item)
{
    return read_text(input, item, NULL, "a name");
}

static const Member tls_fields[] = {
    { "certificate", read_path, offsetof(AccessSettings, certificate) },
    { "key", read_path, offsetof(AccessSettings, key) },
    { "client_ca", read_path, offsetof(AccessSettings, client_ca) },
    { NULL, NULL, 0 },
};
static const Member auth_fields[] = {
    { "token_file", read_path, offsetof(AccessSettings, token_file) },
    { "user", read_name, offsetof(AccessSettings, user) },
    { "password_file", read_path, offsetof(AccessSettings, password_file) },
    { NULL, NULL, 0 },
};

static int read_fields(KeyInput *input, const Member *fields, const cJSON *object)
{
    if (!cJSON_IsObject(object) && !cJSON_IsNull(object))
        return error_set(input->error, -EINVAL, "expected an object with %s, %s or %s, not %s",
                         fields[0].name, fields[1].name, fields[2].name, json_kind(object));
    for (const Member *field = fields; cJSON_IsNull(object) && field->name; field++)
        *value_at(input->settings, field->offset) = NULL;
    return read_members(input, object, fields);
}

static cJSON *write_fields(const Settings *settings, const Member *fields)
{
    cJSON *object = cJSON_CreateObject();
    bool complete = object;

    for (const Member *field = fields; complete && field->name; field++)
        complete = !*value_at(settings, field->offset) ||
                   cJSON_AddStringToObject(object, field->name, *value_at(settings, field->offset));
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

/* As with node_exporter, an empty path is none. */
int read_web_config_file(KeyInput *input, const cJSON *value)
{
    input->offset = offsetof(AccessSettings, web_config_file);
    return read_path(input,
                     text_equal(cJSON_GetStringValue(value), "") ? &(cJSON){ .type = cJSON_NULL } : value);
}

cJSON *write_web_config_file(const Settings *settings)
{
    return settings->access.web_config_file ? cJSON_CreateString(settings->access.web_config_file)
                                            : cJSON_CreateNull();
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
int finish_tls(Settings *settings, Error *error)
{
    const AccessSettings *access = &settings->access;

    if ((access->certificate || access->key || access->client_ca) && !(access->certificate && access->key))
        return error_set(error, -EINVAL, "expected both a certificate and a key");
    return 0;
}

int finish_auth(Settings *settings, Error *error)
{
    const AccessSettings *access = &settings->access;

    if (!access->user != !access->password_file)
        return error_set(error, -EINVAL, "expected user and password_file together");
    if (access->user && strchr(access->user, ':'))
        return error_set(error, -EINVAL, "basic authentication cannot have a colon in the user");
    return 0;
}
