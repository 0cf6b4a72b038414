/*
 * perfstatctl catalog import: copies perf's pmu-events data out of a kernel tree, a tarball or a source
 * package. Files are gathered in a hidden directory first, so that a failure leaves an earlier catalog as it
 * was.
 */
#include "daemon/ctl/import.h"

#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#include "core/base/file.h"
#include "core/base/text.h"
#include "daemon/common/log.h"
#include "daemon/ctl/command.h"
#include "daemon/ctl/output.h"

enum { DEEPEST_DIRECTORY = 6 };

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *position)
{
    return remove(path);
}

static void import_done(Import *import)
{
    if (import->staging)
        nftw(import->staging, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    buffer_done(&import->content);
    arena_done(&import->arena);
}

/* Makes the directories before the last slash. A failure shows when the path is used. */
static void make_parents(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0755);
        *slash = '/';
    }
}

bool is_catalog_file(const char *name)
{
    if (strstr(name, "/.") || !(text_ends_with(name, ".json") || text_ends_with(name, "/mapfile.csv")))
        return false;
    for (const char *const *architecture = catalog_architectures; *architecture; architecture++)
        if (text_after(text_after(name, *architecture) ?: "", "/"))
            return true;
    return text_after(name, CATALOG_COMMON "/");
}

int import_store(Import *import, const char *name)
{
    char *path = arena_printf(&import->arena, "%s/%s", import->staging, name);
    if (!path)
        return -ENOMEM;
    make_parents(path);

    int r = output_save(path, &import->content, import->error);
    if (r < 0)
        return r;
    import->n_files++;
    return 0;
}

static int copy_file(Import *import, const char *from, const char *name)
{
    int r = from ? file_read(from, IMPORT_FILE_LIMIT, &import->content) : -ENOMEM;
    return r < 0 ? error_set(import->error, r, "cannot read %s: %s", from ?: name, strerror(-r))
                 : import_store(import, name);
}

static int copy_directory(Import *import, const char *base, const char *directory, int depth)
{
    Strings names = { 0 };

    int r = depth < DEEPEST_DIRECTORY ? file_list(&import->arena, &names, "%s/%s", base, directory) : 0;
    if (r < 0 && r != -ENOENT && r != -ENOTDIR)
        return error_set(import->error, r, "cannot read %s/%s: %s", base, directory, strerror(-r));

    FOR_EACH(entry, names) {
        const char *name = arena_printf(&import->arena, "%s/%s", directory, *entry);
        r = !name ? -ENOMEM
            : is_catalog_file(name)
                ? copy_file(import, arena_printf(&import->arena, "%s/%s", base, name), name)
                : copy_directory(import, base, name, depth + 1);
        if (r < 0)
            return r;
    }
    return 0;
}

static int import_tree(Import *import)
{
    static const char *const places[] = { ("tools/perf/" CATALOG_IN_TREE), CATALOG_IN_TREE, "arch/", "" };
    int r = 0;

    for (size_t i = 0; r == 0 && i < ELEMENTS(places) && import->n_files == 0; i++) {
        const char *base = arena_printf(&import->arena, "%s/%s", import->source, places[i]);
        if (!base)
            return -ENOMEM;
        for (const char *const *architecture = catalog_architectures; r == 0 && *architecture; architecture++)
            if (file_exists("%s%s/mapfile.csv", base, *architecture))
                r = copy_directory(import, base, *architecture, 0);
        if (r == 0 && import->n_files > 0)
            r = copy_directory(import, base, CATALOG_COMMON, 0);
    }
    return r;
}

/* Models share files through symbolic links. They become copies, and only of what was itself imported. */
static int copy_links(Import *import)
{
    CLEANUP(freep) char *root = realpath(import->staging, NULL);
    int r = 0;

    if (!root)
        return negative_errno();
    for (size_t i = 0; r == 0 && i < import->links.n; i++) {
        const Link *link = &import->links.items[i];
        char *path = arena_printf(&import->arena, "%s/%.*s%s", root,
                                  (int)(strrchr(link->name, '/') + 1 - link->name), link->name, link->target);
        char *own = arena_printf(&import->arena, "%s/%s", root, link->name);
        if (!path || !own)
            return -ENOMEM;

        make_parents(own);
        CLEANUP(freep) char *target = realpath(path, NULL);
        if (target && text_after(target, root))
            r = copy_file(import, target, link->name);
        else
            log_warning("skipping %s, a link that leads out of the catalog", link->name);
    }
    return r;
}

/* Swaps in one directory, which `mark` in it shows to be a catalog's. Returns whether the source had it. */
static int install(Import *import, const char *architecture, const char *mark)
{
    const char *fresh = arena_printf(&import->arena, "%s/%s", import->staging, architecture);
    const char *current = arena_printf(&import->arena, "%s/%s", import->destination, architecture);
    const char *old = arena_printf(&import->arena, "%s/%s.old", import->staging, architecture);

    if (!fresh || !current || !old)
        return -ENOMEM;
    if (!file_exists("%s/%s", fresh, mark))
        return 0;

    /* Only a catalog is replaced: rename() refuses any other directory that has something in it. */
    if ((file_exists("%s/%s", current, mark) && rename(current, old) < 0) || rename(fresh, current) < 0)
        return error_set(import->error, -EIO, "cannot replace %s: %m", current);
    return 1;
}

#ifndef HAVE_LIBARCHIVE
int import_archive(Import *import)
{
    return error_set(import->error, -EOPNOTSUPP,
                     "this build has no libarchive; unpack %s, and import the tree", import->source);
}
#endif

static int make_staging(Import *import)
{
    char *template = arena_printf(&import->arena, "%s/.import-XXXXXX", import->destination);
    if (!template)
        return -ENOMEM;

    make_parents(template);
    import->staging = mkdtemp(template);
    return import->staging ? 0
                           : error_set(import->error, -EIO, "cannot write to %s: %m", import->destination);
}

static int command_catalog(Invocation *invocation)
{
    CLEANUP(import_done)
    Import import = { .source = invocation->arguments[1],
                      .destination = invocation->arguments[2],
                      .error = invocation->error };
    Strings installed = { 0 };
    JsonLine line = { 0 };
    struct stat status;

    if (!text_equal(invocation->arguments[0], "import") || !*import.destination)
        return error_set(import.error, -EINVAL, "usage: perfstatctl catalog import SOURCE DIR");
    if (stat(import.source, &status) < 0)
        return error_set(import.error, -ENOENT, "cannot read %s: %m", import.source);

    umask(022); /* the daemon reads it as another user */
    int r = make_staging(&import);
    if (r == 0)
        r = S_ISDIR(status.st_mode) ? import_tree(&import) : import_archive(&import);
    if (r == 0)
        r = copy_links(&import);
    for (const char *const *architecture = catalog_architectures; r >= 0 && *architecture; architecture++)
        if ((r = install(&import, *architecture, "mapfile.csv")) > 0)
            r = array_push(&import.arena, &installed, *architecture);
    if (r >= 0 && installed.n > 0)
        r = install(&import, CATALOG_COMMON, CATALOG_COMMON);
    if (r < 0)
        return r;
    if (installed.n == 0)
        return error_set(import.error, -ENOENT,
                         "%s has no catalog: expected tools/perf/" CATALOG_IN_TREE " in it", import.source);

    if (!invocation->json)
        return printf("Imported %zu files into %s.\n", import.n_files, import.destination) < 0
                   ? negative_errno()
                   : 0;
    json_line_number(&line, "files", (double)import.n_files);
    json_line_strings(&line, "architectures", &installed);
    return json_line_print(&line);
}

const Command catalog_command = {
    .name = "catalog",
    .usage = "import SOURCE DIR",
    .summary = "Take perf's catalog from a kernel tree, tarball or source package",
    .settings = SETTINGS_LOADED,
    .least_arguments = 3,
    .most_arguments = 3,
    .run = command_catalog,
};
