/* An event only says where to look. What is there by then decides, so late and repeated ones do no harm. */
#include "core/subject/cgroup_tree.h"

#include <dirent.h>
#include <fcntl.h>
#include <search.h>
#include <stdio.h>
#include <sys/inotify.h>
#include <sys/stat.h>

#include "core/base/text.h"

/* Paths of PATH_MAX and more are followed only so that they can be counted as left out, and not for ever. */
enum { LONGEST_PATH = 4 * PATH_MAX };

static int compare_directories(const void *a, const void *b)
{
    return strcmp(a, b);
}

static int compare_watches(const void *a, const void *b)
{
    return *(const int *)a - *(const int *)b;
}

static int compare_ids(const void *a, const void *b)
{
    uint32_t first = *(const uint32_t *)a, second = *(const uint32_t *)b;

    if (first == second)
        return 0;
    return first < second ? -1 : 1;
}

/* Keys are members of their nodes. */
static CgroupNode *node_of(void *const *found, size_t offset)
{
    return found ? (CgroupNode *)((char *)*found - offset) : NULL;
}

bool cgroup_is_selected(const CgroupSettings *settings, const char *path)
{
    return (cgroup_glob(&settings->match, path) & ~cgroup_glob(&settings->exclude, path)) & GLOB_MATCHES;
}

static bool is_followed(const CgroupTree *tree, const char *path)
{
    return tree->follows_all || cgroup_glob(&tree->settings->match, path) != 0;
}

static bool are_children_followed(const CgroupTree *tree, const char *path)
{
    return tree->follows_all || (cgroup_glob(&tree->settings->match, path) & GLOB_MATCHES_BELOW);
}

CgroupNode *cgroup_tree_find(const CgroupTree *tree, uint32_t id)
{
    return node_of(tfind(&id, &tree->by_id, compare_ids), offsetof(CgroupNode, id));
}

/* Returns false if memory ran out. */
static bool index_node(CgroupTree *tree, CgroupNode *node)
{
    if (!tsearch(node->directory, &tree->by_directory, compare_directories))
        return false;

    uint32_t **key = tsearch(&node->id, &tree->by_id, compare_ids);
    if (!key) {
        tdelete(node->directory, &tree->by_directory, compare_directories);
        return false;
    }
    *key = &node->id; /* an older node may have had the same id */
    return true;
}

void cgroup_tree_purge(CgroupTree *tree)
{
    for (CgroupNode *node = TAILQ_FIRST(&tree->removed), *next; node; node = next) {
        next = TAILQ_NEXT(node, siblings);
        if (cgroup_tree_find(tree, node->id) == node)
            tdelete(&node->id, &tree->by_id, compare_ids);
        free(node);
    }
    TAILQ_INIT(&tree->removed);
}

static void remove_node(CgroupTree *tree, CgroupNode *node)
{
    for (CgroupNode *child = TAILQ_FIRST(&node->children), *next; child; child = next) {
        next = TAILQ_NEXT(child, siblings);
        remove_node(tree, child);
    }
    tree->listener.gone(tree->listener.context, node);

    /* The kernel does not end the watch of a removed cgroup, and keeps the cgroup's memory for it. */
    if (node->watch >= 0) {
        inotify_rm_watch(tree->inotify, node->watch);
        tdelete(&node->watch, &tree->by_watch, compare_watches);
    }
    tdelete(node->directory, &tree->by_directory, compare_directories);
    if (node->parent)
        TAILQ_REMOVE(&node->parent->children, node, siblings);
    tree->n_matching -= node->matches;
    TAILQ_INSERT_TAIL(&tree->removed, node, siblings);
}

static CgroupNode *add_node(CgroupTree *tree, CgroupNode *parent, const char *directory, uint32_t id)
{
    size_t size = strlen(directory) + 1;
    CgroupNode *node = malloc(sizeof(*node) + size);
    if (!node)
        return NULL;

    *node = (CgroupNode){ .parent = parent, .id = id, .watch = -1 };
    memcpy(node->directory, directory, size);
    node->path = parent ? node->directory + tree->mount_length : "/";
    TAILQ_INIT(&node->children);
    if (!index_node(tree, node)) {
        free(node);
        return NULL;
    }
    if (parent)
        TAILQ_INSERT_TAIL(&parent->children, node, siblings);

    node->matches = cgroup_is_selected(tree->settings, node->path);
    tree->n_matching += node->matches;
    tree->listener.added(tree->listener.context, node);
    if (node->matches)
        tree->listener.found(tree->listener.context, node);
    return node;
}

/* The kernel takes a path that is too long only in parts. Returns a descriptor, or -1 and sets errno. */
static int open_long_path(const char *path)
{
    char part[PATH_MAX];
    int fd = AT_FDCWD;

    while (*path && fd != -1) {
        size_t length = strlen(path);

        if (length >= sizeof(part))
            length = (size_t)((const char *)memrchr(path, '/', sizeof(part)) - path);
        *(char *)mempcpy(part, path, length) = '\0';
        path += length + (path[length] == '/');

        CLEANUP(closep) int above = fd;
        fd = openat(above, part, O_PATH | O_DIRECTORY | O_CLOEXEC);
    }
    return fd;
}

/* A name for a directory that system calls take. It holds a descriptor if the real one is too long. */
typedef struct ShortPath {
    int fd;
    char through_proc[32];
} ShortPath;

static void short_path_done(ShortPath *path)
{
    closep(&path->fd);
}

static const char *shorten(ShortPath *path, const char *directory)
{
    if (strlen(directory) < PATH_MAX)
        return directory;
    path->fd = open_long_path(directory);
    snprintf(path->through_proc, sizeof(path->through_proc), "/proc/self/fd/%d/", path->fd);
    return path->through_proc;
}

static void watch(CgroupTree *tree, CgroupNode *node, const char *directory)
{
    node->watch =
        inotify_add_watch(tree->inotify, directory, IN_CREATE | IN_DELETE | IN_ONLYDIR | IN_MASK_CREATE);
    if (node->watch >= 0 && !tsearch(&node->watch, &tree->by_watch, compare_watches))
        inotify_rm_watch(tree->inotify, steal_fd(&node->watch));
    tree->is_blind |= node->watch < 0 && errno != ENOENT && errno != EACCES;
}

static int find_status(const char *directory, struct stat *status)
{
    CLEANUP(short_path_done) ShortPath path = { .fd = -1 };

    return stat(shorten(&path, directory), status);
}

static void scan(CgroupTree *tree, CgroupNode *node);

/* Returns the node that stands for the directory now, if it was there before. */
static CgroupNode *reconcile(CgroupTree *tree, CgroupNode *parent, const char *directory)
{
    struct stat status;

    if (strlen(directory) > LONGEST_PATH || !is_followed(tree, directory + tree->mount_length))
        return NULL;
    CgroupNode *node =
        node_of(tfind(directory, &tree->by_directory, compare_directories), offsetof(CgroupNode, directory));
    bool exists = find_status(directory, &status) == 0;
    if (!exists && errno == ENOMEM) {
        tree->is_blind = true;
        return node;
    }
    if (node && exists && node->id == (uint32_t)status.st_ino)
        return node;

    if (node)
        remove_node(tree, node);
    if (!exists)
        return NULL;

    CgroupNode *fresh = add_node(tree, parent, directory, (uint32_t)status.st_ino);
    if (fresh)
        scan(tree, fresh);
    else
        tree->is_blind = true;
    return NULL;
}

static void reconcile_name(CgroupTree *tree, CgroupNode *parent, const char *name)
{
    char *directory;

    if (asprintf(&directory, "%s/%s", parent->directory, name) < 0) {
        tree->is_blind = true;
        return;
    }
    reconcile(tree, parent, directory);
    free(directory);
}

static int is_child(const struct dirent *entry)
{
    return entry->d_type == DT_DIR && !text_equal(entry->d_name, ".") && !text_equal(entry->d_name, "..");
}

/* The watch comes first, so that nothing falls between it and the listing. */
static void scan(CgroupTree *tree, CgroupNode *node)
{
    struct dirent **entries = NULL;

    if (!are_children_followed(tree, node->path))
        return;
    ShortPath path = { .fd = -1 };
    const char *directory = shorten(&path, node->directory);
    if (node->watch < 0)
        watch(tree, node, directory);
    int n = scandir(directory, &entries, is_child, alphasort);
    tree->is_blind |= n < 0 && errno != ENOENT && errno != EACCES;
    short_path_done(&path);

    for (CgroupNode *child = TAILQ_FIRST(&node->children), *next; child; child = next) {
        next = TAILQ_NEXT(child, siblings);
        CgroupNode *kept = reconcile(tree, node, child->directory);
        if (kept)
            scan(tree, kept);
    }

    for (int i = 0; i < n; i++) {
        reconcile_name(tree, node, entries[i]->d_name);
        free(entries[i]);
    }
    free(entries);
}

void cgroup_tree_init(CgroupTree *tree, const CgroupListener *listener)
{
    *tree = (CgroupTree){ .listener = *listener, .inotify = -1 };
    TAILQ_INIT(&tree->removed);
}

int cgroup_tree_fill(CgroupTree *tree, const char *mount, const CgroupSettings *settings)
{
    struct stat status;

    if (stat(mount, &status) < 0)
        return negative_errno();
    if (tree->inotify < 0)
        tree->inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
    tree->settings = settings;
    tree->mount_length = strlen(mount);
    tree->root = add_node(tree, NULL, mount, (uint32_t)status.st_ino);
    cgroup_tree_rescan(tree);
    return tree->root ? 0 : -ENOMEM;
}

void cgroup_tree_rescan(CgroupTree *tree)
{
    tree->is_blind = false;
    if (tree->root)
        scan(tree, tree->root);
}

void cgroup_tree_clear(CgroupTree *tree)
{
    if (tree->root)
        remove_node(tree, STEAL(tree->root));
    tree->is_blind = false;
}

void cgroup_tree_done(CgroupTree *tree)
{
    cgroup_tree_clear(tree);
    cgroup_tree_purge(tree);
    closep(&tree->inotify);
}

/* One read, so that a storm of changes cannot hold up a sample. */
void cgroup_tree_update(CgroupTree *tree)
{
    _Alignas(struct inotify_event) char events[4096];
    const struct inotify_event *event;

    ssize_t size = read(tree->inotify, events, sizeof(events));
    for (ssize_t at = 0; at < size; at += (ssize_t)(sizeof(*event) + event->len)) {
        event = (const struct inotify_event *)(events + at);
        CgroupNode *node =
            node_of(tfind(&event->wd, &tree->by_watch, compare_watches), offsetof(CgroupNode, watch));

        if (node && (event->mask & IN_ISDIR) && event->len > 0)
            reconcile_name(tree, node, event->name);
        tree->is_blind |= (event->mask & IN_Q_OVERFLOW) != 0;
    }
}

static void offer(CgroupTree *tree, CgroupNode *node)
{
    CgroupNode *child;

    if (node->matches && !node->claim)
        tree->listener.found(tree->listener.context, node);
    TAILQ_FOREACH(child, &node->children, siblings)
        offer(tree, child);
}

void cgroup_tree_offer(CgroupTree *tree)
{
    if (tree->root)
        offer(tree, tree->root);
}

static void select_anew(CgroupTree *tree, CgroupNode *node)
{
    tree->n_matching -= node->matches;
    node->matches = cgroup_is_selected(tree->settings, node->path);
    tree->n_matching += node->matches;

    for (CgroupNode *child = TAILQ_FIRST(&node->children), *next; child; child = next) {
        next = TAILQ_NEXT(child, siblings);
        if (is_followed(tree, child->path))
            select_anew(tree, child);
        else
            remove_node(tree, child);
    }
}

void cgroup_tree_select_anew(CgroupTree *tree)
{
    select_anew(tree, tree->root);
    cgroup_tree_rescan(tree);
    cgroup_tree_offer(tree);
}
