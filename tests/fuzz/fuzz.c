#include "tests/fuzz/fuzz.h"

#include <stdio.h>

#include "tests/unit/scratch_files.h"

void fuzz_fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: this does not hold: %s\n", file, line, condition);
    abort();
}

bool refused(int result, Error *error)
{
    require(result != -ENOMEM);
    require(result >= 0 || error->message[0]);
    error->message[0] = '\0';
    return result < 0;
}

Parts parts_split(const uint8_t *data, size_t size, size_t n)
{
    const char *at = (const char *)data, *end = at + size;
    Parts parts = { .n = n };

    require(n <= MOST_PARTS);
    for (size_t i = 0; i < n; i++) {
        const char *feed = at < end && i + 1 < n ? memchr(at, '\f', (size_t)(end - at)) : NULL;

        parts.texts[i] = at < end ? strndup(at, (size_t)((feed ?: end) - at)) : strdup("");
        require(parts.texts[i]);
        at = feed ? feed + 1 : end;
    }
    return parts;
}

void parts_done(Parts *parts)
{
    for (size_t i = 0; i < parts->n; i++)
        free(parts->texts[i]);
}

static void remove_scratch(void)
{
    scratch_tree_remove(scratch_root());
}

const char *scratch_root(void)
{
    static char root[PATH_MAX / 2];

    if (!root[0]) {
        snprintf(root, sizeof(root), "%s/perfstatd-fuzz-XXXXXX", getenv("TMPDIR") ?: "/tmp");
        require(mkdtemp(root) && atexit(remove_scratch) == 0);
    }
    return root;
}

const char *scratch_path(const char *name)
{
    static char path[PATH_MAX];

    snprintf(path, sizeof(path), "%s/%s", scratch_root(), name);
    return path;
}

void scratch_write(const char *name, const void *bytes, size_t size)
{
    const char *path = scratch_path(name);

    if (size == 0)
        unlink(path);
    else
        require(scratch_file_write(path, bytes, size));
}

void scratch_write_text(const char *name, const char *text)
{
    scratch_write(name, text, strlen(text));
}
