/**
 * @file
 * Socket addresses: IPv4, IPv6 and Unix. These functions never block, and suit any thread.
 */
#ifndef BELAY_ADDRESS_H
#define BELAY_ADDRESS_H

#include <belay/base.h>

#include <sys/socket.h>

BELAY_EXTERN_C_BEGIN

/** Room for any address as text, with its terminator. */
#define BELAY_ADDRESS_TEXT_BYTES 112

/**
 * An address, as the kernel takes it.
 *
 * belay may use the rest of `storage`. So copy the whole struct, and compare only `size` bytes.
 */
typedef struct belay_address {
    socklen_t size;                  /**< How much of `storage` it fills. */
    struct sockaddr_storage storage; /**< A `sockaddr_in`, `sockaddr_in6` or `sockaddr_un`. */
} belay_address;

/**
 * Makes an address of a numeric host and a port.
 *
 * `host` is like `"127.0.0.1"`, `"::1"`, `"[::1]"` or `"fe80::1%eth0"`; `"localhost"` means
 * 127.0.0.1, and to a listener ::1 as well. Spaces around it are ignored. Gives 0, or -EINVAL for
 * anything else or for a port outside 0 to 65535.
 */
BELAY_API int belay_address_parse(belay_address *address, const char *host,
                                  int port) BELAY_MUST_USE;

/**
 * Makes the address of a Unix socket. A leading `@` selects the abstract namespace.
 *
 * Gives 0, -EINVAL if `path` is empty, or -ENAMETOOLONG if it is over 107 bytes.
 */
BELAY_API int belay_address_unix(belay_address *address, const char *path) BELAY_MUST_USE;

/** The port, or 0 for a Unix socket. */
BELAY_API int belay_address_port(const belay_address *address);

/** Whether only this machine can have the address: a loopback address, or a Unix socket. */
BELAY_API bool belay_address_is_loopback(const belay_address *address);

/** Writes `127.0.0.1:80`, `[::1]:80`, a path or `@name`, and returns `text`. */
BELAY_API const char *belay_address_format(const belay_address *address,
                                           char text[BELAY_ADDRESS_TEXT_BYTES]);

BELAY_EXTERN_C_END

#endif
