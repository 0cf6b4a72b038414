#include "config/address.h"

#include <arpa/inet.h>
#include <netdb.h>
#include <stdio.h>

#include "core/base/text.h"

/* Unlike inet_pton(), this understands a zone, as in fe80::1%eth0. */
static bool parse_ipv6(Address *address, const char *host)
{
    struct addrinfo hints = { .ai_family = AF_INET6, .ai_flags = AI_NUMERICHOST }, *found;

    if (getaddrinfo(host, NULL, &hints, &found) != 0)
        return false;
    memcpy(&address->v6, found->ai_addr, sizeof(address->v6));
    freeaddrinfo(found);
    return true;
}

int address_parse(Address *address, const char *text, Error *error)
{
    const char *colon = strrchr(text, ':');
    char host[128];
    uint64_t port;

    memset(address, 0, sizeof(*address));
    if (!colon || text_to_u64(colon + 1, &port) < 0 || port > UINT16_MAX)
        return error_set(error, -EINVAL, "expected ADDRESS:PORT or :PORT, with a port up to 65535, not '%s'",
                         text);

    bool bracketed = text[0] == '[' && colon[-1] == ']';
    snprintf(host, sizeof(host), "%.*s", (int)(colon - text) - 2 * bracketed, text + bracketed);
    address->everywhere = colon == text;
    if (address->everywhere || (bracketed && parse_ipv6(address, host))) {
        address->v6.sin6_family = AF_INET6;
        address->v6.sin6_port = htons((uint16_t)port);
        return 0;
    }
    if (!bracketed && inet_pton(AF_INET, text_equal_nocase(host, "localhost") ? "127.0.0.1" : host,
                                &address->v4.sin_addr) == 1) {
        address->v4.sin_family = AF_INET;
        address->v4.sin_port = htons((uint16_t)port);
        return 0;
    }
    return error_set(error, -EINVAL,
                     "expected a numeric address such as 127.0.0.1:10370 or [::1]:10370, not '%s'", text);
}

bool address_is_loopback(const Address *address)
{
    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr);
    return ntohl(address->v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
}

static in_port_t port_of(const Address *address)
{
    return address->any.sa_family == AF_INET6 ? address->v6.sin6_port : address->v4.sin_port;
}

bool address_covers(const Address *address, const Address *other)
{
    if (port_of(address) != port_of(other))
        return false;
    if (address->everywhere)
        return true;
    if (other->everywhere || address->any.sa_family != other->any.sa_family)
        return false;

    if (address->any.sa_family == AF_INET6)
        return IN6_IS_ADDR_UNSPECIFIED(&address->v6.sin6_addr) ||
               memcmp(&address->v6, &other->v6, sizeof(address->v6)) == 0;
    return address->v4.sin_addr.s_addr == htonl(INADDR_ANY) ||
           address->v4.sin_addr.s_addr == other->v4.sin_addr.s_addr;
}
