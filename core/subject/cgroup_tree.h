/*
 * Follows the cgroups that match, as they come and go. Only directories that can lead to one are watched,
 * unless it is told to follow all.
 *
 * The kernel may still report a cgroup's id after the cgroup has gone. So a removed node stays, with its
 * parent and its claim, until the next purge.
 */
#pragma once

#include <sys/queue.h>

#include "core/subject/cgroup_path.h"
#include "core/subject/cgroup_settings.h"

typedef struct CgroupNode {
    TAILQ_ENTRY(CgroupNode) siblings; /* once it is removed, in the tree's list of those */
    TAILQ_HEAD(, CgroupNode) children;
    struct CgroupNode *parent;
    uint32_t id; /* the low half of the kernel's, which is its inode number */
    int watch;
    bool matches;
    void *claim;                   /* the listener's */
    struct CgroupNode *same_claim; /* also the listener's, to chain removed nodes */
    void *tracker;                 /* also the listener's */
    const char *path;              /* the end of `directory` */
    char directory[];
} CgroupNode;

typedef struct CgroupListener {
    void (*added)(void *context, CgroupNode *node); /* any that is followed */
    void (*found)(void *context, CgroupNode *node); /* one that matches, after it was added */
    void (*gone)(void *context, CgroupNode *node);
    void *context;
} CgroupListener;

typedef struct CgroupTree {
    CgroupListener listener;
    const CgroupSettings *settings;
    bool follows_all;
    int inotify;
    CgroupNode *root;
    TAILQ_HEAD(, CgroupNode) removed;
    size_t mount_length, n_matching;
    void *by_directory, *by_watch, *by_id; /* for tsearch() */
    bool is_blind;                         /* a change may have gone unnoticed, and a rescan is due */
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

/* Frees the nodes that have been removed. */
void cgroup_tree_purge(CgroupTree *tree);

/* NULL if there is none. */
CgroupNode *cgroup_tree_find(const CgroupTree *tree, uint32_t id);

/*
 * After `settings` or `follows_all` has changed. The listener has let go of the nodes that no longer match.
 */
void cgroup_tree_select_anew(CgroupTree *tree);

/* Tells the listener again of each match that it has not claimed. */
void cgroup_tree_offer(CgroupTree *tree);
