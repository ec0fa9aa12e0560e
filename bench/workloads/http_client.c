#include "bench/workloads/http.h"

#include "bench/workloads/loopback.h"
#include "bench/workloads/ring.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define SILENCE_LIMIT_NS BELAY_SEC(30)

struct client {
    struct ring ring; /* First, for take_response(). */
    int64_t responses;
    size_t count;
    int fds[];
};

/* A connection's progress is how much of the response it has seen. */
static void take_response(struct ring *ring, int fd, const char *data, int length)
{
    unsigned *seen = &ring->progress[fd];

    check(length > 0, "the server ended a connection");
    check(*seen + (size_t)length < sizeof HTTP_RESPONSE &&
              memcmp(data, &HTTP_RESPONSE[*seen], (size_t)length) == 0,
          "the server's response is wrong");
    *seen += (unsigned)length;
    if (*seen == sizeof HTTP_RESPONSE - 1) {
        *seen = 0;
        ((struct client *)ring)->responses++;
        ring_send(ring, fd, HTTP_REQUEST);
    }
}

struct client *client_new(int port, size_t connections)
{
    struct client *client = allocated(calloc(1, sizeof *client + connections * sizeof(int)));

    client->ring.on_data = take_response;
    ring_open(&client->ring);
    for (; client->count < connections; client->count++) {
        int fd = client->fds[client->count] = loopback_connect(port);

        check(fd >= 0, "the server refused a connection");
        ring_receive(&client->ring, fd);
        ring_send(&client->ring, fd, HTTP_REQUEST);
    }
    return client;
}

int64_t client_run(struct client *client, int64_t time_ns)
{
    int64_t began_ns = belay_now();
    int64_t spent_ns = 0;

    client->responses = 0;
    while ((spent_ns < time_ns || client->responses == 0) && !interrupted()) {
        check(client->responses > 0 || spent_ns < SILENCE_LIMIT_NS, "the server does not answer");
        ring_turn(&client->ring, 0);
        spent_ns = belay_now() - began_ns;
    }
    return client->responses;
}

void client_free(struct client *client)
{
    ring_close(&client->ring);
    for (size_t i = 0; i < client->count; i++)
        close(client->fds[i]);
    free(client);
}
