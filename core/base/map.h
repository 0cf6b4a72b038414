#pragma once

#include "core/base/arena.h"

/* A hash table from names, in any letter case, to pointers. A zeroed Map is empty. Keys are borrowed. */
typedef struct Map {
    struct MapEntry *entries;
    size_t n, room;
} Map;

void *map_get(const Map *map, const char *key);

/* Adds the key, or replaces its value. */
int map_put(Arena *arena, Map *map, const char *key, void *value);
