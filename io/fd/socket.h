/*
 * The system calls on sockets that more than one file makes. Each returns a negative errno value if
 * it fails.
 */
#ifndef BELAY_IO_FD_SOCKET_H
#define BELAY_IO_FD_SOCKET_H

#include <belay/address.h>

/* Gives a stream socket belay's defaults: for TCP, no delay and keep-alive. */
void belay__socket_set_defaults(int fd, int family);

/* Returns a non-blocking stream socket with those defaults. */
int belay__socket_new(int family);

/* Checks a stream socket that came from elsewhere, and sets the defaults. Returns its family. */
int belay__socket_adopt(int fd, bool listening);

int belay__socket_bind(int fd, const belay_address *address);
int belay__socket_connect(int fd, const belay_address *address);

/*
 * Whether a socket that was connected to `peer` has reached itself. That happens when nobody has
 * the port on this machine, and the kernel picks that very one for the near end.
 */
bool belay__socket_is_own_peer(int fd, const belay_address *peer);

int belay__socket_set(int fd, int level, int name, int value);
int belay__socket_get(int fd, int level, int name, int *value);
int belay__socket_address(int fd, bool of_peer, belay_address *address);

#endif
