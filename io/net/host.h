/*
 * The text of a host, as a program may have it from a file or a command line.
 */
#ifndef BELAY_IO_NET_HOST_H
#define BELAY_IO_NET_HOST_H

#include <ctype.h>
#include <string.h>

/* Moves `*host` past its leading spaces, and gives its length without the trailing ones. */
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
