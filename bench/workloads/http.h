/* The HTTP benchmark's messages and its client, which stays on 127.0.0.1. */
#ifndef BENCH_WORKLOADS_HTTP_H
#define BENCH_WORKLOADS_HTTP_H

#include <stddef.h>
#include <stdint.h>

/* The servers parse nothing: whatever ends in HTTP_END is answered, as in the peer programs. */
#define HTTP_END "\r\n\r\n"
#define HTTP_REQUEST "GET / HTTP/1.1\r\nHost: 127.0.0.1" HTTP_END
#define HTTP_RESPONSE \
    "HTTP/1.1 200 OK\r\nContent-Length: 13\r\nContent-Type: text/plain" HTTP_END "Hello, World!"

/* Keeps one request in flight on each connection. It never sleeps, so no server has to wake it. */
struct client;

struct client *client_new(int port, size_t connections);
void client_free(struct client *client);

/* Returns the number of responses, each checked, that came in this time, or until Ctrl-C. */
int64_t client_run(struct client *client, int64_t time_ns);

#endif
