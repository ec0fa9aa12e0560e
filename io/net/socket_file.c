#include "io/net/socket_file.h"
#include "io/fd/socket.h"

#include <errno.h>
#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

enum { PATH_OFFSET = offsetof(struct sockaddr_un, sun_path) };

struct path {
    char text[sizeof(struct sockaddr_un) - PATH_OFFSET + 1];
};

/* Returns a Unix socket's path, terminated as the kernel's need not be, or else an empty one. */
static struct path path_of(const belay_address *address)
{
    struct path path = {0};

    if (address->storage.ss_family == AF_UNIX && address->size > PATH_OFFSET &&
        address->size <= sizeof(struct sockaddr_un))
        memcpy(path.text, (const char *)&address->storage + PATH_OFFSET,
               address->size - PATH_OFFSET);
    return path;
}

struct belay__socket_file belay__socket_file_at(const belay_address *address)
{
    struct path path = path_of(address);
    struct stat status;

    if (!*path.text || lstat(path.text, &status) < 0 || !S_ISSOCK(status.st_mode))
        return (struct belay__socket_file){0};
    return (struct belay__socket_file){status.st_dev, status.st_ino, true};
}

/* The sole right to remove a socket's file. */
struct claim {
    int file;  /* keeps the inode's number from going to another file meanwhile */
    int probe; /* a datagram socket, whose abstract name is the lock */
};

static void release(struct claim claim)
{
    if (claim.probe >= 0)
        close(claim.probe);
    if (claim.file >= 0)
        close(claim.file);
}

/* Else, of two servers that found the file dead, the slower would remove the other's new one. */
static int acquire(struct claim *claim, const belay_address *address,
                   struct belay__socket_file file)
{
    char name[64];
    belay_address lock;

    *claim = (struct claim){-1, -1};
    if (!file.exists)
        return -EADDRINUSE;
    claim->probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
    if (claim->probe < 0)
        return -errno;
    claim->file = open(path_of(address).text, O_PATH | O_NOFOLLOW | O_CLOEXEC);
    snprintf(name, sizeof name, "@belay-socket-file-%jx-%jx", (uintmax_t)file.device,
             (uintmax_t)file.inode);
    int error = belay_address_unix(&lock, name) ?: belay__socket_bind(claim->probe, &lock);
    struct belay__socket_file now = belay__socket_file_at(address);
    bool is_same = now.exists && now.device == file.device && now.inode == file.inode;

    /* A sandbox may forbid abstract names, which is no reason to stay down. */
    return error != -EADDRINUSE && is_same ? 0 : -EADDRINUSE;
}

/*
 * A live stream socket turns a datagram socket away with EPROTOTYPE, whatever its backlog and even
 * before it listens, and its owner sees no client.
 */
static bool remove_if_dead(struct claim claim, const belay_address *address)
{
    return belay__socket_connect(claim.probe, address) == -ECONNREFUSED &&
           unlink(path_of(address).text) == 0;
}

int belay__socket_file_bind(int fd, const belay_address *address)
{
    struct claim claim;
    int refusal = acquire(&claim, address, belay__socket_file_at(address));
    /* Bind before probing: that waits for a rival whose bind has so far only made its file. */
    int error = belay__socket_bind(fd, address);

    if (error == -EADDRINUSE && refusal)
        error = refusal;
    else if (error == -EADDRINUSE && remove_if_dead(claim, address))
        error = belay__socket_bind(fd, address);
    release(claim);
    return error;
}

void belay__socket_file_remove(const belay_address *address, struct belay__socket_file file)
{
    struct claim claim;

    if (acquire(&claim, address, file) == 0)
        remove_if_dead(claim, address);
    release(claim);
}
