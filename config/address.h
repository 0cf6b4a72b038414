#pragma once

#include <netinet/in.h>

#include "core/base/error.h"

/* Where to listen. */
typedef struct Address {
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    };
    bool everywhere; /* every address of both families */
} Address;

/* Reads "127.0.0.1:10370", "[::1]:10370", "localhost:10370" or ":10370". No name server is asked. */
int address_parse(Address *address, const char *text, Error *error);

bool address_is_loopback(const Address *address);

/* Whether whoever can connect to `other` can also connect to `address`, on the same port. */
bool address_covers(const Address *address, const Address *other);
