/* The key `cgroups`: an object, which merges across files. */
#include "config/values.h"
#include "core/base/text.h"

#define DEFAULT_LIMIT 1000
#define LARGEST_LIMIT 65536
#define USUAL_MOUNT "/sys/fs/cgroup"

/* They would match within one component only, as a single star does. The glob begins with a slash. */
static bool has_joined_stars(const char *glob)
{
    for (const char *stars = glob; (stars = strstr(stars, "**")); stars += 2)
        if (stars[-1] != '/' || (stars[2] && stars[2] != '/'))
            return true;
    return false;
}

static int add_glob(KeyInput *input, Strings *list, const char *word)
{
    const char *below = text_after(word, USUAL_MOUNT "/unified/") ? word + strlen(USUAL_MOUNT "/unified")
                                                                  : text_after(word, USUAL_MOUNT);
    size_t length = strlen(word);

    if (!*word)
        return error_set(input->error, -EINVAL, "a glob is empty; write \"/\" for the root, or [] for none");
    if (strstr(word, ",/") || strstr(word, ", /"))
        return error_set(input->error, -EINVAL, "globs are not split at commas; write '%s' as a list", word);
    if (*word != '/')
        return error_set(
            input->error, -EINVAL,
            "expected a glob that begins with '/', not '%s'; write '/%s', or '/**/%s' for any depth", word,
            word, word);
    if (below && (*below == '/' || !*below))
        return error_set(input->error, -EINVAL,
                         "expected a path below the cgroup mount, not '%s'; write '%s'", word,
                         *below ? below : "/");
    if (has_joined_stars(word))
        return error_set(input->error, -EINVAL,
                         "in '%s', ** must stand alone between slashes, as in '/**/*.service'", word);

    while (length > 1 && word[length - 1] == '/')
        length--;
    const char *glob = arena_printf(&input->settings->arena, "%.*s", (int)length, word);
    return glob ? add_once(input, list, glob) : -ENOMEM;
}

static int add_match(KeyInput *input, const char *word)
{
    return add_glob(input, &input->settings->cgroups.match, word);
}

static int read_match(KeyInput *input, const cJSON *value)
{
    input->settings->cgroups.match.n = 0;
    input->settings->cgroups_match_given = true;
    return read_words(input, value, WORDS_EVEN_EMPTY, add_match);
}

static int add_exclude(KeyInput *input, const char *word)
{
    return add_glob(input, &input->settings->cgroups.exclude, word);
}

static int read_exclude(KeyInput *input, const cJSON *value)
{
    input->settings->cgroups.exclude.n = 0;
    return read_words(input, value, WORDS_EVEN_EMPTY, add_exclude);
}

static int add_metric(KeyInput *input, const char *word)
{
    return add_once(input, &input->settings->cgroups.metrics, word);
}

static int read_metrics(KeyInput *input, const cJSON *value)
{
    return read_words(input, value, WORDS_AT_COMMAS, add_metric);
}

static int add_events(KeyInput *input, const char *text)
{
    return add_event_list(input, &input->settings->cgroups.events, text);
}

static int read_events(KeyInput *input, const cJSON *value)
{
    return read_words(input, value, WORDS_WHOLE, add_events);
}

static int read_limit(KeyInput *input, const cJSON *value)
{
    uint64_t limit = 0;

    int r = read_whole_number(input, value, 1, LARGEST_LIMIT, &limit);
    if (r < 0)
        return r;
    input->settings->cgroups.limit = (size_t)limit;
    return 0;
}

static int read_linger(KeyInput *input, const cJSON *value)
{
    input->settings->cgroups.linger = 0;
    return cJSON_IsNull(value) ? 0 : read_duration(input, value, &input->settings->cgroups.linger);
}

static int read_mount(KeyInput *input, const cJSON *value)
{
    const char *path = cJSON_GetStringValue(value);
    size_t length = path ? strlen(path) : 0;

    if (!cJSON_IsNull(value) && (!path || *path != '/'))
        return value_expected(input, value, "an absolute path, such as \"/host/sys/fs/cgroup\"");
    while (length > 1 && path[length - 1] == '/')
        length--;
    input->settings->cgroups.mount = path ? arena_strndup(&input->settings->arena, path, length) : NULL;
    return path && !input->settings->cgroups.mount ? -ENOMEM : 0;
}

static const Member members[] = {
    { "match", read_match, 0 },     { "exclude", read_exclude, 0 },
    { "metrics", read_metrics, 0 }, { "events", read_events, 0 },
    { "limit", read_limit, 0 },     { "linger", read_linger, 0 },
    { "mount", read_mount, 0 },     { NULL, NULL, 0 },
};

int read_cgroups(KeyInput *input, const cJSON *value)
{
    if (cJSON_IsNull(value)) {
        input->settings->cgroups = (CgroupSettings){ 0 };
        input->settings->cgroups_match_given = false;
        return 0;
    }
    if (!cJSON_IsObject(value))
        return value_expected(input, value, "an object such as {\"match\": [\"/system.slice/*.service\"]}");
    return read_members(input, value, members);
}

int finish_cgroups(Settings *settings, Error *error)
{
    CgroupSettings *cgroups = &settings->cgroups;
    bool says_more = cgroups->exclude.n > 0 || cgroups->metrics.n > 0 || cgroups->events.n > 0 ||
                     cgroups->limit > 0 || cgroups->linger > 0;

    /* An empty `match` is a way to turn cgroups off, but a missing one is an oversight. */
    if (says_more && !settings->cgroups_match_given)
        return error_set(error, -EINVAL,
                         "expected \"match\", such as [\"/system.slice/*.service\"], to say which");

    /* Long enough for the final counts to be scraped, even if a scrape or two fail. */
    cgroups->linger = cgroups->linger ?: MIN(MAX(4 * settings->window, 30 * SECOND), LONGEST_DURATION);
    cgroups->limit = cgroups->limit ?: DEFAULT_LIMIT;
    return 0;
}

cJSON *write_cgroups(const Settings *settings)
{
    const CgroupSettings *cgroups = &settings->cgroups;

    if (cgroups->match.n == 0 && !cgroups->mount)
        return cJSON_CreateNull();

    cJSON *object = cJSON_CreateObject();
    if (object && cJSON_AddItemToObjectCS(object, "match", write_strings(&cgroups->match)) &&
        cJSON_AddItemToObjectCS(object, "exclude", write_strings(&cgroups->exclude)) &&
        cJSON_AddItemToObjectCS(object, "metrics", write_strings(&cgroups->metrics)) &&
        cJSON_AddItemToObjectCS(object, "events", write_strings(&cgroups->events)) &&
        (!cgroups->mount || cJSON_AddStringToObject(object, "mount", cgroups->mount)) &&
        cJSON_AddNumberToObject(object, "limit", (double)cgroups->limit) &&
        cJSON_AddStringToObject(object, "linger", duration_text(cgroups->linger).text))
        return object;
    cJSON_Delete(object);
    return NULL;
}
