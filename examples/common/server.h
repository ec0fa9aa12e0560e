/* What every example server does: listen, give each client a task, and drain on a signal. */
#ifndef EXAMPLES_SERVER_H
#define EXAMPLES_SERVER_H

#include "conn.h"
#include "options.h"

/* The longest time that an option or a request may name: a year. */
#define MAX_MS (365LL * 24 * 60 * 60 * 1000)

/* Takes --host, --port, --workers, --grace-ms and the server's own `options`, if it has any. */
void server_configure(int argc, char **argv, const char *about, int default_port,
                      const struct option_spec *options);

/* Has server_run() also listen on this port of 127.0.0.1, whatever --host says. */
void server_add_debug_port(int port, const belay_task_type *serve);

/*
 * Serves until SIGTERM or SIGINT, and returns the exit status.
 *
 * `serve` is called once for each client. Its struct starts with a `belay_stream *`, which is
 * closed when it ends. It may simply unwind when the client misbehaves or the drain begins.
 */
int server_run(const belay_task_type *serve);

/* A scope that is cancelled when the drain begins. Wait within it while a connection is idle. */
belay_scope *server_draining(void);

/*
 * As server_draining(), but also cancelled after `limit_ns`, or up to an eighth more. Connections
 * share it, which takes less memory than a timeout each. Always pass the same limit.
 */
belay_scope *server_idling(int64_t limit_ns);

bool server_is_draining(void);

#endif
