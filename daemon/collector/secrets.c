#include "daemon/collector/secrets.h"

#include <fcntl.h>
#include <sys/mman.h>

#include "core/base/file.h"
#include "core/base/words.h"
#include "daemon/common/channel.h"

enum { FILE_LIMIT = 4 << 20 };

/* Wipes what may have been a key or a password. */
static void wipe(Buffer *buffer)
{
    if (buffer->data)
        explicit_bzero(buffer->data, buffer->room);
    buffer_done(buffer);
}

static int read_file(const char *key, const char *path, Buffer *content, Error *error)
{
    int r = file_read(path, FILE_LIMIT, content);

    if (r < 0 && !is_shortage(r))
        return error_set(error, -EINVAL, "%s: cannot read %s: %s", key, path, strerror(-r));
    return r;
}

static int put_tls_file(Buffer *out, const char *path, Error *error)
{
    CLEANUP(wipe) Buffer content = { 0 };

    int r = path ? read_file("tls", path, &content, error) : 0;
    if (r < 0)
        return r;
    words_put_text(out, path ?: "");
    words_put_bytes(out, content.data ?: "", content.length);
    return 0;
}

static int read_line(const char *path, Buffer *content, Error *error)
{
    int r = read_file("auth", path, content, error);
    if (r < 0)
        return r;

    while (content->length > 0 && strchr("\r\n", content->data[content->length - 1]))
        content->data[--content->length] = '\0';
    if (content->length == 0)
        return error_set(error, -EINVAL, "auth: %s is empty; expected the secret on one line", path);
    if (strcspn(content->data, "\r\n") < content->length)
        return error_set(error, -EINVAL, "auth: %s is not plain text; expected the secret on one line", path);
    return 0;
}

/* With a user, the secret is "user:password", as basic authentication sends it. */
static int put_auth_file(Buffer *out, const char *path, const char *user, Error *error)
{
    CLEANUP(wipe) Buffer line = { 0 }, secret = { 0 };

    int r = path ? read_line(path, &line, error) : 0;
    if (r < 0)
        return r;
    if (path && user)
        buffer_printf(&secret, "%s:", user);
    buffer_append(&secret, line.data, line.length);
    if (!buffer_text(&secret))
        return -ENOMEM;

    words_put_text(out, path ?: "");
    words_put_text(out, secret.data);
    return 0;
}

static int make_sealed_file(const void *content, size_t size)
{
    CLEANUP(closep) int fd = memfd_create("perfstatd-secrets", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (fd < 0)
        return negative_errno();

    ssize_t written = pwrite(fd, content, size, 0);
    if (written >= 0 && (size_t)written < size)
        return -ENOMEM;
    if (written < 0 || fcntl(fd, F_ADD_SEALS, F_SEAL_SEAL | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_WRITE) < 0)
        return negative_errno();
    return steal_fd(&fd);
}

int secrets_read(const AccessSettings *settings, Error *error)
{
    CLEANUP(wipe) Buffer all = { 0 };

    int r = put_tls_file(&all, settings->certificate, error);
    if (r >= 0)
        r = put_tls_file(&all, settings->key, error);
    if (r >= 0)
        r = put_tls_file(&all, settings->client_ca, error);
    if (r >= 0)
        r = put_auth_file(&all, settings->token_file, NULL, error);
    if (r >= 0)
        r = put_auth_file(&all, settings->password_file, settings->user, error);
    if (r < 0)
        return r;
    return all.failed ? -ENOMEM : make_sealed_file(all.data, all.length);
}
