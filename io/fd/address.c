#include "io/fd/address.h"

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

/* Makes it all but impossible to take stray bytes for a hint. */
#define HINT_MARK UINT32_C(0xB31A7A5D)

/* The kinds of address overlap in memory, and a union is how C allows that. */
union any {
    struct sockaddr_storage storage;
    struct sockaddr generic;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
    struct sockaddr_un local;
    struct {
        struct sockaddr_in6 address, original; /* or the smaller sockaddr_in */
        uint32_t mark;
        struct belay__hint hint;
    } hinted;
};

_Static_assert(sizeof(union any) == sizeof(struct sockaddr_storage), "a hint must fit");

void belay__address_set_hint(belay_address *address, const struct belay__hint *hint)
{
    union any any = {address->storage};

    any.hinted.original = any.hinted.address;
    any.hinted.mark = HINT_MARK;
    any.hinted.hint = *hint;
    address->storage = any.storage;
}

struct belay__hint belay__address_hint(const belay_address *address)
{
    const union any any = {address->storage};

    if (!belay__address_is_internet(address) || any.hinted.mark != HINT_MARK ||
        memcmp(&any.hinted.address, &any.hinted.original, address->size) != 0)
        return (struct belay__hint){0};
    return any.hinted.hint;
}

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

/* Only getaddrinfo() knows zones. For a numeric host it asks nobody, but it does allocate. */
static bool parse_v6(const char *text, struct sockaddr_in6 *address)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_family = AF_INET6};
    struct addrinfo *found;

    *address = (struct sockaddr_in6){.sin6_family = AF_INET6};
    if (inet_pton(AF_INET6, text, &address->sin6_addr))
        return true;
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

    bool localhost = strcasecmp(text, "localhost") == 0;
    if (inet_pton(AF_INET, localhost ? "127.0.0.1" : text, &any.v4.sin_addr)) {
        any.v4.sin_family = AF_INET;
        any.v4.sin_port = htons((uint16_t)port);
        *address = (belay_address){sizeof any.v4, any.storage};
    } else if (parse_v6(text, &any.v6)) {
        any.v6.sin6_port = htons((uint16_t)port);
        *address = (belay_address){sizeof any.v6, any.storage};
    } else {
        return -EINVAL;
    }
    if (localhost)
        belay__address_set_hint(address, &(struct belay__hint){.kind = BELAY__HINT_LOCALHOST});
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

    if (any.storage.ss_family == AF_INET6)
        return ntohs(any.v6.sin6_port);
    return any.storage.ss_family == AF_INET ? ntohs(any.v4.sin_port) : 0;
}

bool belay_address_is_loopback(const belay_address *address)
{
    const union any any = {address->storage};
    const struct in6_addr *v6 = &any.v6.sin6_addr;

    if (any.storage.ss_family == AF_INET)
        return ntohl(any.v4.sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
    if (any.storage.ss_family == AF_INET6)
        return IN6_IS_ADDR_LOOPBACK(v6) ||
               (IN6_IS_ADDR_V4MAPPED(v6) && v6->s6_addr[12] == IN_LOOPBACKNET);
    return any.storage.ss_family == AF_UNIX;
}

bool belay__address_is_wildcard(const belay_address *address)
{
    const union any any = {address->storage};
    const struct in6_addr *v6 = &any.v6.sin6_addr;

    if (any.storage.ss_family == AF_INET6)
        return IN6_IS_ADDR_UNSPECIFIED(v6) || (IN6_IS_ADDR_V4MAPPED(v6) && !v6->s6_addr32[3]);
    return any.storage.ss_family == AF_INET && any.v4.sin_addr.s_addr == htonl(INADDR_ANY);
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
