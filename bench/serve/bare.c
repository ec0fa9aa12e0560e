#include "bench/serve/bare.h"

#include "bench/workloads/http.h"

#include "bench/workloads/loopback.h"
#include "bench/workloads/ring.h"

#include <unistd.h>

/* A connection's progress is how much of HTTP_END it has just seen. */
static void answer(struct ring *ring, int fd, const char *data, int length)
{
    unsigned seen = ring->progress[fd];

    if (length <= 0) {
        /* A send that is still queued must not find the number given to another connection. */
        must(io_uring_submit(&ring->uring), "submit to io_uring");
        close(fd);
    }
    for (int i = 0; i < length; i++) {
        seen = data[i] == HTTP_END[seen] ? seen + 1 : data[i] == '\r';
        if (seen == sizeof HTTP_END - 1) {
            ring_send(ring, fd, HTTP_RESPONSE);
            seen = 0;
        }
    }
    ring->progress[fd] = seen;
}

void serve_bare(int port)
{
    struct ring ring = {.on_data = answer};

    ring_open(&ring);
    ring_accept(&ring, loopback_listen(&port));
    for (;;)
        ring_turn(&ring, 1);
}
