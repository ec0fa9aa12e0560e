/* What every example server does: listen, give each client a task, and drain on a signal. */
#ifndef EXAMPLES_SERVER_H
#define EXAMPLES_SERVER_H

#include "buffer.h"
#include "options.h"

#include <belay.h>
#include <poll.h>

/* Takes --host, --port, --workers, --grace-ms and the server's own `settings`, if it has any. */
void server_configure(int argc, char **argv, const char *about, int default_port,
                      const struct setting *settings);

/*
 * Serves until SIGTERM or SIGINT, and gives the exit status.
 *
 * `serve` is called once for each client. Its struct starts with a `belay_stream *`, which is
 * closed when it ends. It may simply unwind when the client misbehaves or the drain begins.
 */
int server_run(const belay_task_type *serve);

/* A scope that is cancelled when the drain begins. Wait within it while a connection is idle. */
belay_scope *server_draining(void);

bool server_is_draining(void);

/* Asks the kernel whether the socket has an error, or any of these `poll` events, right now. */
bool socket_has(belay_stream *conn, short events);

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
