/*
 * Pages that say what a server is doing: /debug/tasks and /debug/cancels, in JSON with `?json`, and
 * /metrics. They show its source and its clients, so they have a loopback port of their own. A test
 * of the client's address would not do: behind a local proxy, every client has a loopback address.
 */
#ifndef EXAMPLES_DEBUG_H
#define EXAMPLES_DEBUG_H

#include "options.h"

extern int64_t debug_port; /* negative if there is none */

/* clang-format off */
#define DEBUG_OPTION                                                                     \
    {"debug-port", "N", "Serve the debug pages on this port of 127.0.0.1 (default off)", \
     &debug_port, .max = 65535}
/* clang-format on */

/* Has the server offer the pages, if the command line gave them a port. Call it before it runs. */
void debug_configure(void);

#endif
