/* TCP sockets on 127.0.0.1, made with plain blocking calls. Each function dies if it fails. */
#ifndef BENCH_WORKLOADS_LOOPBACK_H
#define BENCH_WORKLOADS_LOOPBACK_H

#include "bench/workloads/trial.h"

#define LOOPBACK "127.0.0.1"

/* Raises the limit on open descriptors as far as is allowed. */
void allow_all_descriptors(void);

/* Returns a listening descriptor. A `*port` of 0 picks a free one, and is set to it. */
int loopback_listen(int *port);

/* Returns a descriptor with TCP_NODELAY set, or -1 if nobody listens. */
int loopback_connect(int port);

struct connection {
    belay_stream *near; /* The end that was accepted. */
    belay_stream *far;
};

/* A listener on a free port. The caller closes `fd`. */
struct open_port {
    int fd;
    int port;
};

struct open_port port_open(void);
struct connection connection_open(const struct open_port *listener);

/* Two Unix sockets, connected to each other. */
void socket_pair_open(belay_stream **one, belay_stream **other);

struct connection *connections_open(size_t count);
void connections_close(struct connection *connections, size_t count);

/* Sends back whatever it reads, until the stream ends. */
struct echo_back {
    belay_stream *stream;
    const char *data;
    int length;
};
BELAY_DECLARE(echo_back);

#endif
