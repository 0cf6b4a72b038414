#include "daemon/ctl/client.h"

#include <math.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "daemon/common/bus_names.h"
#include "daemon/common/runtime.h"

int client_load_flags(Settings **settings, const Invocation *invocation)
{
    SettingsSource flags_only = invocation->line.settings;

    flags_only.file = "/dev/null";
    return settings_load(settings, &flags_only, invocation->error);
}

/* The settings say which bus the daemon is on. They may be broken just now, and then only the flags count. */
static int find_bus(const Invocation *invocation, BusKind *kind)
{
    CLEANUP(settings_freep) Settings *settings = NULL;

    int r = settings_load(&settings, &invocation->line.settings, invocation->error);
    if (r < 0)
        r = client_load_flags(&settings, invocation);
    if (r < 0)
        return r;
    *kind = settings->bus;
    return 0;
}

static int connect_directly(sd_bus **out, Error *why)
{
    CLEANUP(sd_bus_unrefp) sd_bus *bus = NULL;
    struct sockaddr_un address = { .sun_family = AF_UNIX };

    if (!runtime_path(address.sun_path, sizeof(address.sun_path), USUAL_RUNTIME_DIRECTORY, CONTROL_SOCKET))
        return error_set(why, -ENOTCONN, "the daemon's socket: $RUNTIME_DIRECTORY is too long");

    CLEANUP(closep) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    int r =
        fd < 0 || connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0 ? negative_errno() : 0;
    if (r >= 0)
        r = sd_bus_new(&bus);
    if (r >= 0)
        r = sd_bus_set_fd(bus, fd, fd);
    if (r >= 0) {
        steal_fd(&fd);
        r = sd_bus_start(bus);
    }
    if (r < 0)
        return error_set(why, r, "the daemon's socket %s: %s", address.sun_path, strerror(-r));
    *out = STEAL(bus);
    return 0;
}

/* The daemon's own socket serves where it is on no bus, or where there is none. */
int client_connect(sd_bus **bus, const Invocation *invocation)
{
    BusKind kind;
    Error why;

    int r = find_bus(invocation, &kind);
    if (r < 0)
        return r;
    if (kind == BUS_NONE && connect_directly(bus, &why) == 0)
        return 0;

    /* The settings may have changed since the daemon read them. A flag means what it says. */
    if (kind == BUS_NONE && invocation_flag(invocation, "bus"))
        return error_set(invocation->error, -ENOTCONN, "cannot reach %s", why.message);
    r = kind == BUS_SESSION ? sd_bus_open_user(bus) : sd_bus_open_system(bus);
    if (r >= 0 && kind == BUS_NONE && sd_bus_get_name_creds(*bus, BUS_NAME, 0, NULL) == -ENXIO)
        return error_set(invocation->error, -ENOTCONN,
                         "cannot reach %s; and perfstatd is not running, or is not on the system bus",
                         why.message);
    if (r >= 0)
        return 0;
    if (kind == BUS_SESSION)
        return error_set(invocation->error, -ENOTCONN, "cannot reach the session bus: %s", strerror(-r));
    if (connect_directly(bus, &why) < 0)
        return error_set(invocation->error, -ENOTCONN, "cannot reach %s; nor the system bus: %s", why.message,
                         strerror(-r));
    return 0;
}

static cJSON *read_basic(sd_bus_message *message, char type)
{
    union {
        const char *s;
        int b;
        int32_t i;
        uint32_t u;
        uint64_t t;
        double d;
    } value = { .t = 0 };

    if (!strchr("sbiutd", type) || sd_bus_message_read_basic(message, type, &value) < 0)
        return NULL;
    switch (type) {
    case 's':
        return cJSON_CreateString(value.s);
    case 'b':
        return cJSON_CreateBool(value.b);
    case 'i':
        return cJSON_CreateNumber(value.i);
    case 'u':
        return cJSON_CreateNumber(value.u);
    case 't':
        return cJSON_CreateNumber((double)value.t);
    default:
        return cJSON_CreateNumber(value.d);
    }
}

/* A dictionary becomes an object, and any other array or structure a list. NULL on failure. */
static cJSON *read_value(sd_bus_message *message)
{
    CLEANUP(cJSON_Deletep) cJSON *whole = NULL;
    const char *contents, *key = NULL;
    char type;

    if (sd_bus_message_peek_type(message, &type, &contents) <= 0)
        return NULL;
    if (!contents)
        return read_basic(message, type);

    bool is_dictionary = type == 'a' && contents[0] == '{';
    if (sd_bus_message_enter_container(message, type, contents) < 0)
        return NULL;
    whole = type == 'v' ? read_value(message) : is_dictionary ? cJSON_CreateObject() : cJSON_CreateArray();

    while (whole && sd_bus_message_at_end(message, false) == 0) {
        if (is_dictionary && (sd_bus_message_enter_container(message, 'e', "sv") < 0 ||
                              sd_bus_message_read(message, "s", &key) < 0))
            return NULL;
        cJSON *item = read_value(message);
        if (!(is_dictionary ? cJSON_AddItemToObject(whole, key, item) : cJSON_AddItemToArray(whole, item))) {
            cJSON_Delete(item);
            return NULL;
        }
        if (is_dictionary && sd_bus_message_exit_container(message) < 0)
            return NULL;
    }
    return whole && sd_bus_message_exit_container(message) >= 0 ? STEAL(whole) : NULL;
}

static int finish_call(int result, const sd_bus_error *failure, sd_bus_message *reply, cJSON **answer,
                       Error *error)
{
    if (result >= 0 && answer && !(*answer = read_value(reply)))
        return error_set(error, -EBADMSG, "cannot read the daemon's answer");
    if (result >= 0)
        return 0;

    if (sd_bus_error_has_names(failure, SD_BUS_ERROR_SERVICE_UNKNOWN, SD_BUS_ERROR_NAME_HAS_NO_OWNER))
        return error_set(error, -ENOTCONN,
                         "perfstatd is not running, or is not on this bus; see 'systemctl status perfstatd'");
    return error_set(error, sd_bus_error_has_name(failure, BUS_ERROR("BadSettings")) ? -EINVAL : -EIO, "%s",
                     failure->message ?: strerror(-result));
}

int client_call(sd_bus *bus, const char *method, cJSON **answer, Error *error, const char *types, ...)
{
    CLEANUP(sd_bus_error_free) sd_bus_error failure = SD_BUS_ERROR_NULL;
    CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;
    va_list arguments;

    va_start(arguments, types);
    int r = sd_bus_call_methodv(bus, BUS_NAME, BUS_PATH, BUS_INTERFACE, method, &failure, &reply, types,
                                arguments);
    va_end(arguments);
    return finish_call(r, &failure, reply, answer, error);
}

int client_watch(sd_bus *bus, pid_t pid, const Strings *metrics, Error *error)
{
    CLEANUP(sd_bus_error_free) sd_bus_error failure = SD_BUS_ERROR_NULL;
    CLEANUP(sd_bus_message_unrefp) sd_bus_message *call = NULL;

    int r = sd_bus_message_new_method_call(bus, &call, BUS_NAME, BUS_PATH, BUS_INTERFACE, "Watch");
    if (r >= 0)
        r = sd_bus_message_append(call, "i", pid);
    if (r >= 0)
        r = sd_bus_message_open_container(call, 'a', "s");
    for (size_t i = 0; r >= 0 && i < metrics->n; i++)
        r = sd_bus_message_append(call, "s", metrics->items[i]);
    if (r >= 0)
        r = sd_bus_message_close_container(call);
    if (r >= 0)
        r = sd_bus_call(bus, call, 0, &failure, NULL);
    return finish_call(r, &failure, NULL, NULL, error);
}

int client_get_properties(sd_bus *bus, cJSON **properties, Error *error)
{
    CLEANUP(sd_bus_error_free) sd_bus_error failure = SD_BUS_ERROR_NULL;
    CLEANUP(sd_bus_message_unrefp) sd_bus_message *reply = NULL;

    int r = sd_bus_call_method(bus, BUS_NAME, BUS_PATH, "org.freedesktop.DBus.Properties", "GetAll", &failure,
                               &reply, "s", BUS_INTERFACE);
    return finish_call(r, &failure, reply, properties, error);
}

const cJSON *member(const cJSON *object, const char *key)
{
    return cJSON_GetObjectItemCaseSensitive(object, key);
}

const char *member_text(const cJSON *object, const char *key)
{
    return cJSON_GetStringValue(member(object, key)) ?: "";
}

double member_number(const cJSON *object, const char *key)
{
    return cJSON_GetNumberValue(member(object, key));
}

const char *item_text(const cJSON *list, int index)
{
    return cJSON_GetStringValue(cJSON_GetArrayItem(list, index)) ?: "";
}

double item_number(const cJSON *list, int index)
{
    return cJSON_GetNumberValue(cJSON_GetArrayItem(list, index));
}

int print_json_tree(const cJSON *tree)
{
    CLEANUP(freep) char *text = cJSON_PrintUnformatted(tree);

    if (!text)
        return -ENOMEM;
    return puts(text) < 0 ? negative_errno() : 0;
}

int print_json_items(const cJSON *list)
{
    const cJSON *item;

    cJSON_ArrayForEach(item, list) {
        int r = print_json_tree(item);
        if (r < 0)
            return r;
    }
    return 0;
}

ShortText value_place_text(const cJSON *value)
{
    const char *pmu = member_text(value, "pmu");
    Place place = { .scope = scope_find(member_text(value, "scope")) % N_SCOPES,
                    .id = (int)fmax(member_number(value, "id"), 0) };
    double cpu = member_number(value, "cpu");
    ShortText where, result;

    if (scope_find(member_text(value, "scope")) < N_SCOPES)
        where = place_text(&place);
    else if (isnan(cpu))
        snprintf(where.text, sizeof(where.text), "%.10s %d", member_text(value, "scope"), place.id);
    else
        snprintf(where.text, sizeof(where.text), "thread %d, cpu %d", place.id, (int)cpu);
    snprintf(result.text, sizeof(result.text), "%.30s%s%.30s", where.text, *pmu ? " " : "", pmu);
    return result;
}

void text_table_add_value(TextTable *table, const cJSON *value, bool with_place)
{
    ShortText place = value_place_text(value);
    const char *where = with_place ? place.text : member_text(value, "pmu");
    bool crossed = cJSON_IsTrue(member(value, "threshold"));

    text_table_add(table, "%s%s%s\t%s\t%s\t%3.0f%% coverage%s", member_text(value, "metric"),
                   *where ? " on " : "", where, number_for_people(member_number(value, "value")).text,
                   member_text(value, "unit"), 100 * member_number(value, "coverage"),
                   crossed ? "  <- over threshold" : "");
}
