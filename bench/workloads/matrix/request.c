/* The request that each sample cancels. */
#include "bench/workloads/matrix/matrix.h"
#include "bench/workloads/victims.h"

#include <sys/socket.h>

/* The last socket is never read, so a write to its partner blocks. The others have a reader. */
enum { WRITER = REQUEST_SOCKETS - 1, WRITTEN_SOCKET = WRITER - 1 };

static const char more_than_fits[1 << 16];

void request_open(struct request *request, struct wave *wave, const struct cause *cause)
{
    request->wave = wave;
    request->cause = cause;
    request->scope = allocated(belay_scope_detached());
    request->channel = allocated(belay_channel_new(1, 1));
    for (int i = 0; i < REQUEST_SOCKETS; i += 2)
        socket_pair_open(&request->sockets[i], &request->sockets[i + 1]);
    if (setsockopt(belay_stream_fd(request->sockets[WRITTEN_SOCKET]), SOL_SOCKET, SO_SNDBUF,
                   &(int){1}, sizeof(int)) != 0)
        die("cannot shrink a socket's buffer: %m");
}

void request_close(struct request *request)
{
    for (int i = 0; i < REQUEST_SOCKETS; i++)
        belay_stream_close(request->sockets[i]);
    belay_stream_close(request->client.near);
    belay_stream_close(request->client.far);
    belay_channel_release(request->channel);
    belay_scope_release(request->scope);
}

struct child {
    struct request *request;
    int index;
    char byte;
};

BELAY_STATIC_TASK(child)
{
    BELAY_BEGIN;
    BELAY_DEFER(self->request->slots[self->index]++);
    note_start();
    if (self->index < WRITER)
        BELAY_AWAIT(belay_timeout(HOUR_NS,
                                  belay_read(self->request->sockets[self->index], &self->byte, 1)));
    else if (self->index == WRITER)
        BELAY_AWAIT(belay_timeout(HOUR_NS, belay_write(self->request->sockets[WRITTEN_SOCKET],
                                                       more_than_fits, sizeof more_than_fits)));
    else if (self->index % 2)
        BELAY_AWAIT(
            belay_timeout(HOUR_NS, belay_channel_receive(self->request->channel, &self->byte)));
    else
        BELAY_AWAIT(belay_timeout(HOUR_NS, belay_sleep(HOUR_NS / 2)));
    die("check failed: a child's wait ended without a cancel");
    BELAY_END;
}

struct failing_child {
    struct request *request;
};

BELAY_STATIC_TASK(failing_child)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_event_wait(&self->request->go));
    self->request->caused_ns = belay_now();
    BELAY_RETURN(-EIO);
    BELAY_END;
}

static void stop_clock(struct request *request)
{
    int64_t now_ns = belay_now();
    struct wave *wave = request->wave;

    slots_check_and_clear(request->slots, REQUEST_CHILDREN);
    if (belay_scope_is_cancelled(wave->running))
        return;
    check(request->caused_ns && request->caused_ns <= now_ns, "a request ended before its cause");
    request->ended_ns = now_ns;
    request->work = wave_work(wave);
    wave->unended--;
}

BELAY_TASK(handler)
{
    BELAY_BEGIN;
    BELAY_DEFER(stop_clock(self->request));
    for (int i = 0; i < REQUEST_CHILDREN; i++)
        must(belay_spawn(&self->children, child, .request = self->request, .index = i), "spawn");
    if (self->request->cause->fails)
        must(belay_spawn(&self->children, failing_child, .request = self->request), "spawn");
    BELAY_AWAIT(belay_join(&self->children));
    BELAY_END;
}
