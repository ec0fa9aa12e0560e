/**
 * @file
 * Listening and connecting, over TCP and Unix sockets. TCP streams start with TCP_NODELAY set, and
 * with keep-alive, which gives up on a peer 150 s after it has vanished.
 *
 *     BELAY_CHECK(belay_listen(&self->listener, "127.0.0.1", 8080));
 *     BELAY_DEFER(belay_listener_close(self->listener));
 *     for (;;) {
 *         BELAY_AWAIT(belay_accept(self->listener, &self->conn));
 *         if (belay_spawn(&self->clients, serve, .conn = self->conn) < 0)
 *             belay_stream_close(self->conn);
 *     }
 *
 * Hosts, paths and addresses are copied at once, so they may be C locals. A handle is stored only
 * on success.
 */
#ifndef BELAY_NET_H
#define BELAY_NET_H

#include <belay/address.h>
#include <belay/stream.h>

BELAY_EXTERN_C_BEGIN

/** A counted handle to a listening socket. */
typedef struct belay_listener belay_listener;

/** The options of belay_listen_at(). Zero is the default for each. */
typedef struct belay_listen_options {
    int backlog;     /**< Connections that may wait for an accept. Default: the system's limit. */
    bool reuse_port; /**< Share the port with other listeners that ask for this too. */
    bool ipv6_only;  /**< An IPv6 listener refuses IPv4 clients. */
    /** Serve each connection from the worker that first waits on it, not from each in turn. */
    bool keep_local;
} belay_listen_options;

/**
 * Listens for TCP connections. Callable from any thread, even before a runtime starts.
 *
 * `host` is as for belay_address_parse(); `"0.0.0.0"` means every IPv4 interface, and `"::"` every
 * interface. Port 0 picks a free port, which belay_listener_port() tells. Gives 0, or an error such
 * as -EADDRINUSE.
 *
 * `"localhost"` means both 127.0.0.1 and ::1, or the one that the machine has. The listener then
 * has a socket for each, and its address and descriptor are those of the first.
 */
BELAY_API int belay_listen(belay_listener **listener, const char *host, int port) BELAY_MUST_USE;

/**
 * As belay_listen(), on a Unix socket. See belay_address_unix().
 *
 * It replaces the file of a socket that no process has any more, and gives -EADDRINUSE for anything
 * else at the path. Closing the listener removes the file, unless a duplicate is still open.
 */
BELAY_API int belay_listen_unix(belay_listener **listener, const char *path) BELAY_MUST_USE;

/** The function behind belay_listen_at(). */
BELAY_API int belay_listen_at_sized(belay_listener **listener, const belay_address *address,
                                    const belay_listen_options *options,
                                    size_t options_size) BELAY_MUST_USE;

/** As belay_listen(), at any address. `options` may be NULL. */
BELAY_MUST_USE static inline int belay_listen_at(belay_listener **listener,
                                                 const belay_address *address,
                                                 const belay_listen_options *options)
{
    return belay_listen_at_sized(listener, address, options, sizeof *options);
}

/**
 * Makes a listener of a socket that is already listening, such as one that was inherited.
 *
 * Gives 0, and the listener then owns `fd` and has made it non-blocking; or else an error, and the
 * caller keeps it.
 */
BELAY_API int belay_listener_adopt(belay_listener **listener, int fd) BELAY_MUST_USE;

/**
 * Operation: waits for a connection, and stores it in `*stream` for the caller to close. Gives 0.
 *
 * A checkpoint. If it is cancelled, the connection stays in the listener. Connections are dealt to
 * the workers in turn: a task that waits on one is brought to its worker.
 *
 * Trouble that passes is not an error. It skips clients that have left or that the network or a
 * firewall has cut off. When that goes on, or descriptors or memory run out, it tells the error
 * hook, and tries again after a pause. Gives -EBADF once the listener is closed.
 */
#define belay_accept(listener, stream) belay_accept_op(BELAY_AWAITING, listener, stream)
/** The function behind belay_accept(). */
BELAY_API belay_op belay_accept_op(belay_await *await, belay_listener *listener,
                                   belay_stream **stream) BELAY_MUST_USE;

/** The address that the listener is bound to. It lasts as long as the caller's reference. */
BELAY_API const belay_address *belay_listener_address(const belay_listener *listener);

/** The port that the listener is bound to, or 0 for a Unix socket. */
BELAY_API int belay_listener_port(const belay_listener *listener);

/** As belay_stream_fd(), for a listener. Connections inherit most options that are set on it. */
BELAY_API int belay_listener_fd(belay_listener *listener);

/**
 * As belay_stream_close(), for a listener. Its address can be bound again as soon as this returns.
 *
 * A duplicate of the descriptor goes on listening, and keeps the address and the clients that are
 * waiting. A child process has one until it calls `exec`.
 */
BELAY_API void belay_listener_close(belay_listener *listener);

/** As belay_stream_retain(), for a listener. */
BELAY_API belay_listener *belay_listener_retain(belay_listener *listener);

/** As belay_stream_release(), for a listener. */
BELAY_API void belay_listener_release(belay_listener *listener);

/**
 * Operation: connects over TCP, and stores the stream in `*stream` for the caller to close.
 *
 * `host` is a name or a numeric host. It is belay_resolve() of up to 16 addresses, then
 * belay_connect_any(). Gives 0, or an error of either, such as -ENXIO or -ECONNREFUSED. A
 * checkpoint. If it is cancelled, no socket is left open.
 */
#define belay_connect(stream, host, port) belay_connect_op(BELAY_AWAITING, stream, host, port)
/** The function behind belay_connect(). */
BELAY_API belay_op belay_connect_op(belay_await *await, belay_stream **stream,
                                    BELAY_COPIED const char *host, int port) BELAY_MUST_USE;

/** Operation: as belay_connect(), to a Unix socket. It waits while the backlog is full. */
#define belay_connect_unix(stream, path) belay_connect_unix_op(BELAY_AWAITING, stream, path)
/** The function behind belay_connect_unix(). */
BELAY_API belay_op belay_connect_unix_op(belay_await *await, belay_stream **stream,
                                         BELAY_COPIED const char *path) BELAY_MUST_USE;

/** Operation: as belay_connect(), to any address. */
#define belay_connect_to(stream, address) belay_connect_to_op(BELAY_AWAITING, stream, address)
/** The function behind belay_connect_to(). */
BELAY_API belay_op belay_connect_to_op(belay_await *await, belay_stream **stream,
                                       BELAY_COPIED const belay_address *address) BELAY_MUST_USE;

/** Stores the address of this end of a socket. Gives 0 or an error. */
BELAY_API int belay_stream_local_address(belay_stream *stream,
                                         belay_address *address) BELAY_MUST_USE;

/** Stores the address of the other end of a socket, even if that has reset it. Gives 0 or an error.
 */
BELAY_API int belay_stream_peer_address(belay_stream *stream,
                                        belay_address *address) BELAY_MUST_USE;

/** Sets an integer socket option, such as `SOL_SOCKET, SO_KEEPALIVE, 0`. Gives 0 or an error. */
BELAY_API int belay_stream_set_option(belay_stream *stream, int level, int name,
                                      int value) BELAY_MUST_USE;

/** Stores the value of an integer socket option. Gives 0 or an error. */
BELAY_API int belay_stream_get_option(belay_stream *stream, int level, int name,
                                      int *value) BELAY_MUST_USE;

BELAY_EXTERN_C_END

#endif
