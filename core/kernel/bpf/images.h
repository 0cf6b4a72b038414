/* The compiled BPF objects. embed.cmake writes their definition. */
#pragma once

#include <stddef.h>

typedef struct BpfImage {
    const char *name;
    const unsigned char *bytes;
    size_t size;
} BpfImage;

/* Ends in one without a name. */
extern const BpfImage bpf_images[];
