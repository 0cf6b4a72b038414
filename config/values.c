#include "config/values.h"

#include <inttypes.h>
#include <stdio.h>

#include "core/base/suggest.h"
#include "core/base/text.h"
#include "core/base/typo.h"
#include "core/event/syntax.h"

#define SHORTEST_DURATION (10 * MILLISECOND)

enum { LIST_LIMIT = 10000, LIST_TEXT_LIMIT = 256 << 10 };

static const char *find_typo(const char *text)
{
    while (*text && !typo_explain(text))
        text++;
    return *text ? text : NULL;
}

int value_expected(KeyInput *input, const cJSON *value, const char *what)
{
    input->culprit = value;
    if (cJSON_IsNumber(value))
        return error_set(input->error, -EINVAL, "expected %s, not %.15g", what, value->valuedouble);
    if (!cJSON_IsString(value))
        return error_set(input->error, -EINVAL, "expected %s, not %s", what, json_kind(value));

    const char *text = value->valuestring, *typo = find_typo(text);
    error_format(input->error, "expected %s, not '%.200s'", what, text);
    if (typo)
        error_append(input->error, "; at '%.*s', %s", (int)text_utf8_length(typo), typo, typo_explain(typo));
    return -EINVAL;
}

int number_expected(KeyInput *input, const cJSON *value, const char *what)
{
    bool is_pair = cJSON_IsArray(value) && cJSON_GetArraySize(value) == 2 && cJSON_IsNumber(value->child) &&
                   cJSON_IsNumber(value->child->next);
    int r = value_expected(input, value, what);

    if (is_pair || typo_find_decimal_comma(cJSON_GetStringValue(value) ?: ""))
        error_append(input->error, "; " TYPO_DECIMAL_COMMA);
    return r;
}

int read_members(KeyInput *input, const cJSON *object, const Member *members)
{
    const cJSON *item;

    cJSON_ArrayForEach(item, object) {
        Suggestion suggestion = { .wanted = item->string };
        const Member *member = members;

        input->culprit = item;
        for (; member->name && !text_equal(member->name, item->string); member++)
            suggestion_offer(&suggestion, member->name);
        if (!member->name) {
            error_format(input->error, "unknown key '%s'", item->string);
            suggestion_append(&suggestion, input->error);
            return -EINVAL;
        }
        input->offset = member->offset;
        int r = member->read(input, item);
        if (r < 0)
            return error_prefix(input->error, r, "%s", item->string);
    }
    return 0;
}

const char *scalar_text(Scalar *scalar, const cJSON *value)
{
    if (!cJSON_IsNumber(value))
        return cJSON_GetStringValue(value) ?: "";
    snprintf(scalar->digits, sizeof(scalar->digits), "%.15g", value->valuedouble);
    return scalar->digits;
}

/* ["a”, “b"] is valid JSON, with one text where two were meant. */
static int check_word(KeyInput *input, const char *word)
{
    const char *typo = find_typo(word);

    return typo ? error_at(input->error, word, (size_t)(typo - word), "%s", typo_explain(typo)) : 0;
}

static int read_text_item(KeyInput *input, const cJSON *item, Words words, WordHandler *read)
{
    input->culprit = item;
    if (is_catalog_entry(item))
        return error_set(input->error, -EINVAL, "expected a name; a metric's definition goes in \"define\"");
    if (!cJSON_IsString(item))
        return value_expected(input, item, "a text or a list of texts");
    if (strlen(item->valuestring) > LIST_TEXT_LIMIT)
        return error_set(input->error, -EINVAL, "the text is longer than %d KiB", LIST_TEXT_LIMIT >> 10);

    char *rest = arena_strdup(&input->settings->arena, item->valuestring);
    int r = rest ? 0 : -ENOMEM;
    for (char *word; r == 0 && (word = strsep(&rest, words == WORDS_AT_COMMAS ? "," : ""));) {
        word = typo_tidy(word);
        if (*word || words == WORDS_EVEN_EMPTY)
            r = check_word(input, word) ?: read(input, word);
    }
    return r;
}

int read_words(KeyInput *input, const cJSON *value, Words words, WordHandler *read)
{
    const cJSON *item;

    if (!cJSON_IsArray(value))
        return read_text_item(input, value, words, read);
    cJSON_ArrayForEach(item, value) {
        int r = read_text_item(input, item, words, read);
        if (r < 0)
            return r;
    }
    return 0;
}

static int add_item(KeyInput *input, Strings *list, const char *word)
{
    if (list->n >= LIST_LIMIT)
        return error_set(input->error, -EINVAL, "the list has more than %d items", LIST_LIMIT);
    return array_push(&input->settings->arena, list, word);
}

int add_once(KeyInput *input, Strings *list, const char *word)
{
    return strings_have(list, word) ? 0 : add_item(input, list, word);
}

cJSON *write_strings(const Strings *list)
{
    return list->n > 0 ? cJSON_CreateStringArray(list->items, (int)list->n) : cJSON_CreateArray();
}

int read_whole_number(KeyInput *input, const cJSON *value, uint64_t least, uint64_t most, uint64_t *number)
{
    char wanted[80];

    if (cJSON_IsNull(value) ||
        (text_to_u64(scalar_text(&(Scalar){ 0 }, value), number) == 0 && *number >= least && *number <= most))
        return 0;
    snprintf(wanted, sizeof(wanted), "a whole number from %" PRIu64 " to %" PRIu64, least, most);
    return number_expected(input, value, wanted);
}

int read_duration(KeyInput *input, const cJSON *value, uint64_t *duration)
{
    char *text = arena_strdup(&input->settings->arena, scalar_text(&(Scalar){ 0 }, value));

    if (!text)
        return -ENOMEM;
    if (duration_parse(typo_tidy(text), duration) < 0)
        return number_expected(input, value, "a duration such as \"5s\" or \"500ms\"");
    if (*duration < SHORTEST_DURATION || *duration > LONGEST_DURATION)
        return value_expected(input, value, "a duration from 10ms to 24h");
    return 0;
}

int add_event_list(KeyInput *input, Strings *list, const char *text)
{
    CLEANUP(arena_done) Arena scratch = { 0 };
    EventList parsed = { 0 };

    int r = event_list_parse(&parsed, &scratch, text, input->error);
    return r < 0 ? r : add_item(input, list, text);
}
