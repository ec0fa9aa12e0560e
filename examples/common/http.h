/* An HTTP/1.1 server, given a table of routes. */
#ifndef EXAMPLES_HTTP_H
#define EXAMPLES_HTTP_H

#include "response.h"
#include "server.h"

/* It has either `answer` or `task`, which adds one response. A table ends with a zeroed one. */
struct http_route {
    const char *path;       /* NULL takes every request, whatever its method */
    llhttp_method_t method; /* GET takes HEAD too */
    /* For an answer that needs no waiting. Those of pipelined requests go out in one write. */
    void (*answer)(struct http_exchange *exchange);
    /*
     * For one that does. Its struct starts with a `struct http_exchange *`, and it responds after
     * its last await. The deadline cancels it, and so does the client's going away.
     */
    const belay_task_type *task;
};

/* The time for a request to arrive and be answered, and then again for the answer to be read. */
extern int64_t http_timeout_ms;

/* How long a connection may wait for a request to begin. */
extern int64_t http_idle_ms;

/* clang-format off */
#define HTTP_SERVER_OPTIONS                                                                   \
    {"timeout-ms", "N", "The deadline of each request", &http_timeout_ms, 1, .max = MAX_MS},  \
    {"idle-ms", "N", "When to close an idle connection", &http_idle_ms, 1, .max = MAX_MS}
/* clang-format on */

/* Serves one connection. */
struct http_connection {
    belay_stream *conn;
    const struct http_route *routes; /* NULL for those of http_run() */
    const char *data;
};
BELAY_DECLARE(http_connection);

/* As server_run(). */
int http_run(const struct http_route *routes);

#endif
