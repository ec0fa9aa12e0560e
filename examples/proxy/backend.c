#include "backend.h"

#include "../common/server.h"

enum { MAX_BACKENDS = 256, POOL_CAPACITY = 1024 };

static struct backend backends[MAX_BACKENDS];
static unsigned count;

static void close_pooled(void *context, void *item)
{
    (void)context;
    belay_stream_close(*(belay_stream **)item);
}

bool backends_add(const char *text)
{
    if (count == MAX_BACKENDS)
        options_refuse("there may be at most %d backends", MAX_BACKENDS);

    struct backend *backend = &backends[count];
    const char *colon = strrchr(text, ':');
    size_t host_size = colon ? (size_t)(colon - text) : 0;

    if (host_size == 0 || host_size >= sizeof backend->host || strpbrk(text, "/ \t\r\n"))
        return false;
    backend->port = (int)parse_digits(colon + 1, strlen(colon + 1), 65535);
    if (backend->port <= 0)
        return false;
    backend->pool =
        belay_channel_new(sizeof(belay_stream *), POOL_CAPACITY, .dispose = close_pooled);
    if (!backend->pool)
        options_refuse("%s", belay_strerror(-ENOMEM));
    backend->name = text;
    memcpy(backend->host, text, host_size);
    backend->next = backends;
    if (count++)
        backend[-1].next = backend;
    return true;
}

struct backend *backends_pick(void)
{
    static _Thread_local unsigned turn;

    return count ? &backends[turn++ % count] : NULL;
}

void backends_free(void)
{
    while (count)
        belay_channel_release(backends[--count].pool);
}

belay_stream *backend_take(struct backend *backend)
{
    belay_stream *conn;

    while (belay_channel_try_receive(backend->pool, &conn) == 1) {
        /* Anything to read is the backend's hang-up, or bytes that answer no request of ours. */
        if (!has_input(conn))
            return conn;
        belay_stream_close(conn);
    }
    return NULL;
}

void backend_put(struct backend *backend, belay_stream *conn)
{
    if (belay_stream_buffered(conn) || belay_channel_try_send(backend->pool, &conn) < 0)
        belay_stream_close(conn);
}
