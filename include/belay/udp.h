/**
 * @file
 * UDP sockets. Any task on any worker may use one; receives take turns, and so do sends.
 *
 * Buffers belong in the frame or on the heap. Operations give -EBADF once the socket is closed.
 */
#ifndef BELAY_UDP_H
#define BELAY_UDP_H

#include <belay/address.h>
#include <belay/task.h>

BELAY_EXTERN_C_BEGIN

/** A counted handle to a UDP socket. */
typedef struct belay_udp belay_udp;

/**
 * Makes a socket at a local address. Callable from any thread, even before a runtime starts.
 *
 * `host` and `port` are as for belay_listen(). Gives 0, or an error such as -EADDRINUSE.
 */
BELAY_API int belay_udp_bind(belay_udp **udp, const char *host, int port) BELAY_MUST_USE;

/**
 * Makes a socket that exchanges datagrams with one peer only. Callable from any thread.
 *
 * When that peer refuses a datagram, a later operation gives -ECONNREFUSED. Gives 0 or an error.
 */
BELAY_API int belay_udp_connect(belay_udp **udp, const belay_address *peer) BELAY_MUST_USE;

/**
 * Makes a handle of a UDP socket that was set up elsewhere. Callable from any thread.
 *
 * Gives 0, and the handle then owns `fd`. Otherwise the caller keeps it; -EINVAL means that it is
 * another kind of socket.
 */
BELAY_API int belay_udp_adopt(belay_udp **udp, int fd) BELAY_MUST_USE;

/**
 * Operation: waits for a datagram and gives its size, which may be 0.
 *
 * Stores its sender in `*from`, unless that is NULL. A checkpoint. If it is cancelled, the datagram
 * stays in the socket. Gives -EMSGSIZE for one that is larger than `size`, whose rest is gone;
 * 65,536 bytes always suffice.
 */
#define belay_udp_receive(udp, buffer, size, from) \
    belay_udp_receive_op(BELAY_AWAITING, udp, buffer, size, from)
/** The function behind belay_udp_receive(). */
BELAY_API belay_op belay_udp_receive_op(belay_await *await, belay_udp *udp, void *buffer,
                                        size_t size, belay_address *from) BELAY_MUST_USE;

/**
 * Operation: sends one datagram to `*to`, or to the socket's peer if that is NULL.
 *
 * Gives 0 once the kernel has it. A checkpoint. If it is cancelled, nothing was sent.
 *
 * If `*to` is a sender that belay_udp_receive() stored, or a copy of that whole struct, the
 * datagram leaves from the address that the sender asked, even on a socket that is bound to a
 * wildcard.
 */
#define belay_udp_send(udp, data, size, to) belay_udp_send_op(BELAY_AWAITING, udp, data, size, to)
/** The function behind belay_udp_send(). */
BELAY_API belay_op belay_udp_send_op(belay_await *await, belay_udp *udp, const void *data,
                                     size_t size,
                                     BELAY_COPIED const belay_address *to) BELAY_MUST_USE;

/** The local address that it had when it was made. It lasts as long as the caller's reference. */
BELAY_API const belay_address *belay_udp_address(const belay_udp *udp);

/** The descriptor, for options such as multicast membership; or -EBADF if it is closed. */
BELAY_API int belay_udp_fd(belay_udp *udp);

/** As belay_listener_close(), for a UDP socket. */
BELAY_API void belay_udp_close(belay_udp *udp);

/** As belay_stream_retain(), for a UDP socket. */
BELAY_API belay_udp *belay_udp_retain(belay_udp *udp);

/** As belay_stream_release(), for a UDP socket. */
BELAY_API void belay_udp_release(belay_udp *udp);

BELAY_EXTERN_C_END

#endif
