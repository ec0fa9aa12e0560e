#include "io/net/socket_file.h"
#include "io/fd/socket.h"

#include <errno.h>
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

/*
 * Returns a datagram socket with which to probe `file`, or an error. Its abstract name is a lock:
 * of two servers that both found the file dead, the slower would remove the other's new one.
 */
static int claim(const belay_address *address, struct belay__socket_file file)
{
    char name[64];
    belay_address lock;
    int probe = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);

    if (probe < 0)
        return -errno;
    snprintf(name, sizeof name, "@belay-socket-file-%jx-%jx", (uintmax_t)file.device,
             (uintmax_t)file.inode);
    int error = belay_address_unix(&lock, name) ?: belay__socket_bind(probe, &lock);
    struct belay__socket_file now = belay__socket_file_at(address);

    /* A sandbox may forbid abstract names, which is no reason to stay down. */
    if (error != -EADDRINUSE && now.exists && now.device == file.device && now.inode == file.inode)
        return probe;
    close(probe);
    return -EADDRINUSE;
}

/*
 * A live stream socket turns a datagram socket away with EPROTOTYPE, whatever its backlog and even
 * before it listens, and its owner sees no client.
 */
static bool remove_if_dead(int probe, const belay_address *address)
{
    return belay__socket_connect(probe, address) == -ECONNREFUSED &&
           unlink(path_of(address).text) == 0;
}

int belay__socket_file_bind(int fd, const belay_address *address)
{
    struct belay__socket_file file = belay__socket_file_at(address);
    int probe = file.exists ? claim(address, file) : -EADDRINUSE;
    /* Bind before probing: that waits for a rival whose bind has so far only made its file. */
    int error = belay__socket_bind(fd, address);

    if (probe < 0)
        return error == -EADDRINUSE ? probe : error;
    if (error == -EADDRINUSE && remove_if_dead(probe, address))
        error = belay__socket_bind(fd, address);
    close(probe);
    return error;
}

void belay__socket_file_remove(const belay_address *address, struct belay__socket_file file)
{
    int probe = file.exists ? claim(address, file) : -ENOENT;

    if (probe < 0)
        return;
    remove_if_dead(probe, address);
    close(probe);
}
