#include <archive.h>
#include <archive_entry.h>
#include <fnmatch.h>

#include "core/base/text.h"
#include "daemon/ctl/import.h"

enum { DEEPEST_NESTING = 2, BLOCK_SIZE = 64 * 1024 };

DEFINE_CLEANUP(struct archive *, archive_read_free)

/* An archive has the catalog where the kernel does, or at its top, or in one folder there. */
static const char *name_in_catalog(const char *path)
{
    const char *inside = strstr(path, CATALOG_IN_TREE);

    path = inside ? inside + strlen(CATALOG_IN_TREE) : text_after(path, "./") ?: path;
    if (!inside && !is_catalog_file(path) && strchr(path, '/'))
        path = strchr(path, '/') + 1;
    return is_catalog_file(path) ? path : NULL;
}

static int archive_failure(Import *import, struct archive *archive)
{
    return error_set(import->error, -EIO, "cannot read %s: %s", import->source,
                     archive_error_string(archive) ?: "it is damaged");
}

static int extract(Import *import, struct archive *archive, const char *name)
{
    buffer_clear(&import->content);
    for (char *end; (end = buffer_reserve(&import->content, BLOCK_SIZE));) {
        la_ssize_t n = archive_read_data(archive, end, BLOCK_SIZE);
        if (n <= 0)
            return n < 0 ? archive_failure(import, archive) : import_store(import, name);
        import->content.length += (size_t)n;
        if (import->content.length > IMPORT_FILE_LIMIT)
            return error_set(import->error, -EFBIG, "%s in %s is too large to be part of a catalog", name,
                             import->source);
    }
    return -ENOMEM;
}

static la_ssize_t read_outer(struct archive *inner, void *outer, const void **block)
{
    size_t size = 0;
    la_int64_t offset;

    int r = archive_read_data_block(outer, block, &size, &offset);
    return r == ARCHIVE_EOF ? 0 : r < ARCHIVE_WARN ? -1 : (la_ssize_t)size;
}

/* A Debian package holds a tarball, which holds the kernel's tarball. */
static bool holds_kernel_source(const char *path)
{
    return fnmatch("data.tar*", path, 0) == 0 || fnmatch("*usr/src/linux-source-*.tar*", path, 0) == 0;
}

static int read_archive(Import *import, struct archive *outer, int nesting)
{
    CLEANUP(archive_read_freep) struct archive *archive = archive_read_new();
    struct archive_entry *entry;
    int status, r = 0;

    if (!archive)
        return -ENOMEM;
    archive_read_support_filter_all(archive);
    archive_read_support_format_tar(archive);
    archive_read_support_format_ar(archive);
    status = outer ? archive_read_open(archive, outer, NULL, read_outer, NULL)
                   : archive_read_open_filename(archive, import->source, BLOCK_SIZE);

    while (r == 0 && status >= ARCHIVE_WARN &&
           (status = archive_read_next_header(archive, &entry)) != ARCHIVE_EOF && status >= ARCHIVE_WARN) {
        const char *path = archive_entry_pathname(entry) ?: "";
        Link link = { name_in_catalog(path), archive_entry_symlink(entry) };
        bool regular = archive_entry_filetype(entry) == AE_IFREG && !archive_entry_hardlink(entry);

        if (link.name && regular)
            r = extract(import, archive, link.name);
        else if (link.name && link.target && *link.target)
            r = arena_adopt(&import->arena, &link.name) ?: arena_adopt(&import->arena, &link.target) ?: array_push(&import->arena, &import->links, link);
        else if (regular && nesting < DEEPEST_NESTING && holds_kernel_source(path))
            r = read_archive(import, archive, nesting + 1);
    }
    return r == 0 && status < ARCHIVE_WARN ? archive_failure(import, archive) : r;
}

int import_archive(Import *import)
{
    return read_archive(import, NULL, 0);
}
