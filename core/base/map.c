#include "core/base/map.h"

typedef struct MapEntry {
    const char *key;
    void *value;
} MapEntry;

/* The key's entry, or the empty one where it belongs. */
static MapEntry *find(const Map *map, const char *key)
{
    uint32_t hash = 2166136261U;

    for (const char *c = key; *c; c++)
        hash = (hash ^ ((unsigned char)*c | 0x20)) * 16777619U;
    for (size_t i = hash ^ hash >> 15;; i++) {
        MapEntry *entry = &map->entries[i & (map->room - 1)];
        if (!entry->key || strcasecmp(entry->key, key) == 0)
            return entry;
    }
}

void *map_get(const Map *map, const char *key)
{
    return map->room > 0 ? find(map, key)->value : NULL;
}

int map_put(Arena *arena, Map *map, const char *key, void *value)
{
    if (2 * map->n >= map->room) {
        Map grown = { .n = map->n, .room = MAX(4 * map->room, 16) };
        grown.entries = arena_new(arena, MapEntry, grown.room);
        if (!grown.entries)
            return -ENOMEM;
        for (size_t i = 0; i < map->room; i++)
            if (map->entries[i].key)
                *find(&grown, map->entries[i].key) = map->entries[i];
        *map = grown;
    }

    MapEntry *entry = find(map, key);
    map->n += !entry->key;
    *entry = (MapEntry){ key, value };
    return 0;
}
