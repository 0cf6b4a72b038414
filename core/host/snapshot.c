#include "core/host/snapshot.h"

#include "core/base/text.h"

int snapshot_add(SysfsSnapshot *snapshot, const char *path, const char *text)
{
    SnapshotFile file = { path, text };

    assert(!snapshot->is_sealed);
    return arena_adopt(&snapshot->arena, &file.path) ?: arena_adopt(&snapshot->arena, &file.text)
        ?: array_push(&snapshot->arena, &snapshot->files, file);
}

static size_t length_of(const SnapshotFile *file)
{
    return file->text ? strlen(file->text) + 1 : 0;
}

/* Of several with one path, the one that tells the most comes first. */
static int compare_files(const void *a, const void *b)
{
    const SnapshotFile *first = a, *second = b;

    return strcmp(first->path, second->path)
               ?: (length_of(first) < length_of(second)) - (length_of(first) > length_of(second));
}

void snapshot_seal(SysfsSnapshot *snapshot)
{
    size_t n = 0;

    if (snapshot->files.n > 0)
        qsort(snapshot->files.items, snapshot->files.n, sizeof(SnapshotFile), compare_files);
    FOR_EACH(file, snapshot->files)
        if (n == 0 || !text_equal(snapshot->files.items[n - 1].path, file->path))
            snapshot->files.items[n++] = *file;
    snapshot->files.n = n;
    snapshot->is_sealed = true;
}

/* The index of the first whose path is not before this one. */
static size_t find_first(const SysfsSnapshot *snapshot, const char *path)
{
    size_t low = 0, high = snapshot->files.n;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (strcmp(snapshot->files.items[middle].path, path) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

bool snapshot_has(const SysfsSnapshot *snapshot, const char *path)
{
    size_t i = find_first(snapshot, path);

    return i < snapshot->files.n && text_equal(snapshot->files.items[i].path, path);
}

const char *snapshot_text(const SysfsSnapshot *snapshot, const char *path)
{
    return snapshot_has(snapshot, path) ? snapshot->files.items[find_first(snapshot, path)].text : NULL;
}

int snapshot_list(const SysfsSnapshot *snapshot, Arena *arena, Strings *names, const char *path)
{
    const char *rest;

    for (size_t i = find_first(snapshot, path);
         i < snapshot->files.n && (rest = text_after(snapshot->files.items[i].path, path)); i++)
        if (*rest == '/' && !strchr(rest + 1, '/') && strings_add(arena, names, rest + 1) < 0)
            return -ENOMEM;
    return snapshot_has(snapshot, path) ? 0 : -ENOENT;
}
