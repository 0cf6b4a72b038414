/* Follows the cgroups that match, as they come and go. Only directories that can lead to one are watched. */
#pragma once

#include <sys/queue.h>

#include "core/subject/cgroup_path.h"
#include "core/subject/cgroup_settings.h"

typedef struct CgroupNode {
    TAILQ_ENTRY(CgroupNode) siblings;
    TAILQ_HEAD(, CgroupNode) children;
    struct CgroupNode *parent;
    uint32_t id; /* the low half of the kernel's, which is its inode number */
    int watch;
    bool matches;
    void *claim;      /* the listener's */
    const char *path; /* the end of `directory` */
    char directory[];
} CgroupNode;

typedef struct CgroupListener {
    void (*found)(void *context, CgroupNode *node);
    void (*gone)(void *context, CgroupNode *node); /* only if it has a claim */
    void *context;
} CgroupListener;

typedef struct CgroupTree {
    CgroupListener listener;
    const CgroupSettings *settings;
    int inotify;
    CgroupNode *root;
    size_t mount_length, n_matching;
    void *by_directory, *by_watch; /* for tsearch() */
    bool is_blind;                 /* a change may have gone unnoticed, and a rescan is due */
} CgroupTree;

bool cgroup_is_selected(const CgroupSettings *settings, const char *path);

void cgroup_tree_init(CgroupTree *tree, const CgroupListener *listener);
void cgroup_tree_done(CgroupTree *tree);

/* Scans an empty tree. The settings are borrowed until it is cleared. */
int cgroup_tree_fill(CgroupTree *tree, const char *mount, const CgroupSettings *settings);
void cgroup_tree_clear(CgroupTree *tree);

/* Takes in what has changed. Call it when `inotify` is readable. */
void cgroup_tree_update(CgroupTree *tree);
void cgroup_tree_rescan(CgroupTree *tree);

/* After `settings` has changed. The listener has let go of the nodes that no longer match. */
void cgroup_tree_select_anew(CgroupTree *tree);

/* Tells the listener again of each match that it has not claimed. */
void cgroup_tree_offer(CgroupTree *tree);
