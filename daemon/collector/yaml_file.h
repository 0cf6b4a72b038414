/*
 * A YAML file of one document, read as Go's yaml.v2 reads it, since that is what Prometheus uses. Its size is
 * bounded even with every alias written out, so whoever walks it needs no limits of their own.
 */
#pragma once

#include <yaml.h>

#include "core/base/arena.h"
#include "core/base/error.h"

enum { YAML_ENTRY_LIMIT = 1000 };

typedef struct YamlFile {
    Arena arena;
    yaml_document_t document;
    const yaml_node_t *culprit; /* the key that an error is about, or NULL */
    Error *error;
} YamlFile;

typedef struct YamlEntry {
    const yaml_node_t *key_node, *value;
    const char *key;
} YamlEntry;

typedef ARRAY(YamlEntry) YamlEntries;

/* Borrows the error, for this and all later calls. `path` is for messages. */
int yaml_file_parse(YamlFile *file, const char *path, const char *bytes, size_t length, Error *error);
void yaml_file_done(YamlFile *file);

/* NULL for a file without content. */
const yaml_node_t *yaml_file_root(YamlFile *file);
const yaml_node_t *yaml_file_node(YamlFile *file, int index);

/*
 * Appends the entries of a mapping, with what `<<` merges in. A key may then come more than once, and a later
 * entry overrides an earlier one.
 */
int yaml_file_add_entries(YamlFile *file, const yaml_node_t *mapping, YamlEntries *entries);

/* Fails if an entry before this one has its key. */
int yaml_file_refuse_repeat(YamlFile *file, const YamlEntries *entries, const YamlEntry *entry);

/* A text in quotes is never null, not even an empty one. */
bool yaml_is_null(const yaml_node_t *node);

/* NULL unless it is a scalar. That of null is empty. */
const char *yaml_text(const yaml_node_t *node);
