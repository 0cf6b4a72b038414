#include "core/base/json_value.h"

const char *json_value_end(const char *start, const char *end)
{
    size_t n_items = 0;
    int depth = 0;
    bool is_in_text = false;

    for (const char *at = start; at < end; at++) {
        if (at - start >= JSON_VALUE_BYTE_LIMIT || n_items > JSON_VALUE_ITEM_LIMIT)
            return NULL;
        if (is_in_text && *at == '\\' && at + 1 < end) {
            at++;
        } else if (*at == '"') {
            is_in_text = !is_in_text;
        } else if (is_in_text) {
            continue;
        } else if (*at == '{' || *at == '[') {
            depth++;
            n_items++;
        } else if (*at == ',' && depth > 0) {
            n_items++;
        } else if (*at == ',' || ((*at == '}' || *at == ']') && --depth <= 0)) {
            return at + 1;
        }
    }
    return end;
}

int json_value_parse(const char **at, const char *end, cJSON **out, Error *error)
{
    const char *value_end = json_value_end(*at, end);

    if (!value_end)
        return error_set(error, -E2BIG, "this JSON is larger than %d MiB, or has more than %d values",
                         JSON_VALUE_BYTE_LIMIT >> 20, JSON_VALUE_ITEM_LIMIT);
    errno = 0;
    *out = cJSON_ParseWithLengthOpts(*at, (size_t)(value_end - *at), at, false);
    if (*out)
        return 0;
    return errno == ENOMEM ? -ENOMEM : -EINVAL;
}
