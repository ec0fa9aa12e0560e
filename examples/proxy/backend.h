/* The servers behind the proxy, each with a pool of idle connections. */
#ifndef EXAMPLES_BACKEND_H
#define EXAMPLES_BACKEND_H

#include <belay.h>

struct backend {
    const char *name; /* as it was given */
    char host[256];
    int port;
    belay_channel *pool;  /* of `belay_stream *` */
    struct backend *next; /* they form a ring */
};

/* Takes `HOST:PORT`, before the runtime starts. False if the text is anything else. */
bool backends_add(const char *text);

/* Each backend in turn, or NULL if there is none. */
struct backend *backends_pick(void);

void backends_free(void);

/* An idle connection that still looks sound, or NULL. */
belay_stream *backend_take(struct backend *backend);

/* Takes over a connection on which every request has had its whole response. */
void backend_put(struct backend *backend, belay_stream *conn);

#endif
