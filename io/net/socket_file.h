/*
 * The file of a Unix socket. It outlives the socket, and is then in the way of the next.
 */
#ifndef BELAY_IO_NET_SOCKET_FILE_H
#define BELAY_IO_NET_SOCKET_FILE_H

#include <belay/address.h>

#include <sys/types.h>

/* Tells one file from another at the same path. */
struct belay__socket_file {
    dev_t device;
    ino_t inode;
    bool exists;
};

/* What is at the address now. It does not exist unless it is a socket's file. */
struct belay__socket_file belay__socket_file_at(const belay_address *address);

/* As belay__socket_bind(), but it replaces the file of a socket that has gone. */
int belay__socket_file_bind(int fd, const belay_address *address);

/* Removes `file`, if it is still at the address and no process has its socket any more. */
void belay__socket_file_remove(const belay_address *address, struct belay__socket_file file);

#endif
