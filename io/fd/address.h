/*
 * What an Internet address can carry besides what the kernel takes.
 *
 * It rides in the part of `storage` that the address leaves unused, so it follows every copy of the
 * struct and needs no table. It lapses if the program changes the address.
 */
#ifndef BELAY_IO_FD_ADDRESS_H
#define BELAY_IO_FD_ADDRESS_H

#include <belay/address.h>

#include <ctype.h>
#include <netinet/in.h>
#include <string.h>

enum belay__hint_kind {
    BELAY__HINT_NONE,
    BELAY__HINT_LOCALHOST, /* it was given by that name, so to bind it is to bind ::1 too */
    BELAY__HINT_SOURCE_V4, /* it sent a datagram to `source`, from which replies must leave */
    BELAY__HINT_SOURCE_V6,
};

struct belay__hint {
    enum belay__hint_kind kind;
    union {
        struct in6_pktinfo v6;
        struct in_pktinfo v4;
    } source;
};

static inline bool belay__family_is_internet(int family)
{
    return family == AF_INET || family == AF_INET6;
}

static inline bool belay__address_is_internet(const belay_address *address)
{
    return belay__family_is_internet(address->storage.ss_family) &&
           address->size <= sizeof(struct sockaddr_in6);
}

/* Whether it stands for every interface. */
bool belay__address_is_wildcard(const belay_address *address);

/* For an Internet address only. */
void belay__address_set_hint(belay_address *address, const struct belay__hint *hint);

struct belay__hint belay__address_hint(const belay_address *address);

/* Moves `*host` past its leading spaces, and returns its length without the trailing ones. */
static inline size_t belay__host_trim(const char **host)
{
    while (isspace((unsigned char)**host))
        ++*host;

    size_t size = strlen(*host);
    while (size > 0 && isspace((unsigned char)(*host)[size - 1]))
        size--;
    return size;
}

#endif
