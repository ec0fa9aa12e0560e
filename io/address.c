#include "io/host.h"

#include <belay/address.h>

#include <arpa/inet.h>
#include <net/if.h>
#include <netdb.h>
#include <stdio.h>
#include <string.h>
#include <sys/un.h>

enum {
    HOST_TEXT_SIZE = INET6_ADDRSTRLEN + IF_NAMESIZE,
    PATH_OFFSET = offsetof(struct sockaddr_un, sun_path),
    PATH_SIZE = sizeof(struct sockaddr_un) - PATH_OFFSET,
};

/* The kinds of address overlap in memory, and a union is how C allows that. */
union any {
    struct sockaddr_storage storage;
    struct sockaddr generic;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
};

/* Copies the host without its spaces and brackets. False if it is too long to be an address. */
static bool trim(const char *host, char text[static HOST_TEXT_SIZE])
{
    size_t size = belay__host_trim(&host);
    if (size >= 2 && host[0] == '[' && host[size - 1] == ']') {
        host++;
        size -= 2;
    }
    if (size >= HOST_TEXT_SIZE)
        return false;
    memcpy(text, host, size);
    text[size] = '\0';
    return true;
}

/* Unlike inet_pton(), getaddrinfo() knows zones. For a numeric host it asks nobody. */
static bool parse_v6(const char *text, struct sockaddr_in6 *address)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_family = AF_INET6};
    struct addrinfo *found;

    if (!strchr(text, ':') || getaddrinfo(text, NULL, &hints, &found) != 0)
        return false;
    memcpy(address, found->ai_addr, sizeof *address);
    freeaddrinfo(found);
    return true;
}

int belay_address_parse(belay_address *address, const char *host, int port)
{
    char text[HOST_TEXT_SIZE];
    union any any = {0};

    if (!host || port < 0 || port > UINT16_MAX || !trim(host, text))
        return -EINVAL;
    if (inet_pton(AF_INET, strcasecmp(text, "localhost") ? text : "127.0.0.1", &any.v4.sin_addr)) {
        any.v4.sin_family = AF_INET;
        any.v4.sin_port = htons((uint16_t)port);
        *address = (belay_address){sizeof any.v4, any.storage};
    } else if (parse_v6(text, &any.v6)) {
        any.v6.sin6_port = htons((uint16_t)port);
        *address = (belay_address){sizeof any.v6, any.storage};
    } else {
        return -EINVAL;
    }
    return 0;
}

int belay_address_unix(belay_address *address, const char *path)
{
    union any any = {0};
    size_t size = path ? strlen(path) : 0;

    if (size == 0)
        return -EINVAL;
    if (size >= PATH_SIZE)
        return -ENAMETOOLONG;
    any.local.sun_family = AF_UNIX;
    memcpy(any.local.sun_path, path, size);
    /* An abstract name starts with a zero byte, and its length alone ends it. */
    if (path[0] == '@')
        any.local.sun_path[0] = '\0';
    else
        size++;
    *address = (belay_address){(socklen_t)(PATH_OFFSET + size), any.storage};
    return 0;
}

int belay_address_port(const belay_address *address)
{
    const union any any = {address->storage};

    switch (any.storage.ss_family) {
    case AF_INET:
        return ntohs(any.v4.sin_port);
    case AF_INET6:
        return ntohs(any.v6.sin6_port);
    default:
        return 0;
    }
}

bool belay_address_is_loopback(const belay_address *address)
{
    const union any any = {address->storage};
    const struct in6_addr *v6 = &any.v6.sin6_addr;

    switch (any.storage.ss_family) {
    case AF_INET:
        return ntohl(any.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    case AF_INET6:
        return IN6_IS_ADDR_LOOPBACK(v6) ||
               (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
    default:
        return any.storage.ss_family == AF_UNIX;
    }
}

const char *belay_address_format(const belay_address *address, char text[BELAY_ADDRESS_TEXT_BYTES])
{
    const union any any = {address->storage};
    char host[HOST_TEXT_SIZE];

    if (any.storage.ss_family == AF_UNIX && address->size > PATH_OFFSET) {
        const char *path = any.local.sun_path;
        int size = address->size < sizeof any.local ? (int)address->size - PATH_OFFSET : PATH_SIZE;

        snprintf(text, BELAY_ADDRESS_TEXT_BYTES, "%c%.*s", *path ? *path : '@', size - 1, path + 1);
    } else if (any.storage.ss_family != AF_UNIX &&
               getnameinfo(&any.generic, address->size, host, sizeof host, NULL, 0,
                           NI_NUMERICHOST) == 0) {
        snprintf(text, BELAY_ADDRESS_TEXT_BYTES,
                 any.storage.ss_family == AF_INET6 ? "[%s]:%d" : "%s:%d", host,
                 belay_address_port(address));
    } else {
        snprintf(text, BELAY_ADDRESS_TEXT_BYTES, "(unnamed)");
    }
    return text;
}
