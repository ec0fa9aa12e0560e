/*
 * The system calls on sockets that more than one file makes. Each gives a negative errno value if
 * it fails.
 */
#ifndef BELAY_IO_SOCKET_H
#define BELAY_IO_SOCKET_H

#include <belay/address.h>

/* A non-blocking stream socket, with TCP_NODELAY where that applies. */
int belay__socket_new(int family);

/* Checks a stream socket that came from elsewhere, and sets TCP_NODELAY. Gives its family. */
int belay__socket_adopt(int fd, bool listening);

int belay__socket_set(int fd, int level, int name, int value);
int belay__socket_get(int fd, int level, int name, int *value);
int belay__socket_address(int fd, bool of_peer, belay_address *address);

#endif
