/* What the servers do with a connection, whatever its protocol. */
#ifndef EXAMPLES_CONN_H
#define EXAMPLES_CONN_H

#include "buffer.h"

#include <belay.h>
#include <poll.h>

/* Asks the kernel whether the socket has an error, or any of these `poll` events, right now. */
bool socket_has(belay_stream *conn, short events);

/* Whether a read would give something at once: bytes, the end of the stream or an error. */
bool has_input(belay_stream *conn);

/*
 * Operation: as belay_peek(), for a connection that is about to be closed as idle. The cancel that
 * ended its wait wins even over bytes that had arrived, and those are owed an answer.
 */
#define server_last_look(conn, data) belay_timeout(BELAY_MS(10), belay_peek(conn, 1, data))

/* Sends what is in `output`, and empties it. */
struct server_flush {
    belay_stream *conn;
    struct buffer *output;
};
BELAY_DECLARE(server_flush);

/*
 * Ends a connection whose client may still be sending. Closing it with input unread would reset it,
 * and could destroy the answer that says why.
 */
struct server_linger {
    belay_stream *conn;
};
BELAY_DECLARE(server_linger);

#endif
