#pragma once

#include "core/base/macro.h"

/* 64-bit FNV-1a. It tells contents apart and finds damage; it is no defence against forgery. */
static inline uint64_t hash_bytes(const void *data, size_t size)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);

    for (size_t i = 0; i < size; i++)
        hash = (hash ^ ((const unsigned char *)data)[i]) * UINT64_C(0x100000001b3);
    return hash;
}
