/*
 * Hearing of a peer's hang-up: by a wait, a select case or a scope.
 *
 * The scope is a within on a handle that the stream makes at its first use and keeps, along with
 * its poll. So after the first, a belay_while_connected() makes no system call.
 */
#include "io/stream/stream.h"
#include "sched/scope/last_look.h"
#include "sched/scope/wrap.h"

#include <poll.h>

static int check_hangup(struct belay__descriptor *descriptor, const belay_case *what)
{
    const belay_stream *stream = belay__stream_of(descriptor);
    struct pollfd hangup = {.fd = descriptor->fd, .events = POLLRDHUP};

    (void)what;
    if (stream->transport->blocks || belay__stream_has_hung_up(stream) ||
        (belay__is_last_look() && poll(&hangup, 1, 0) > 0))
        return 0;
    return belay__descriptor_poll(descriptor, BELAY__HANGUP_WAITERS);
}

static int attempt_hangup(struct belay__descriptor *descriptor, belay_wait *wait)
{
    (void)wait;
    return check_hangup(descriptor, NULL);
}

belay_op belay_wait_hangup_op(belay_await *await, belay_stream *stream)
{
    BELAY__DEFINE_IO_WAIT(type, "hang-up", BELAY__HANGUP_WAITERS, attempt_hangup, NULL);

    return belay__io_wait(await, &type, &stream->descriptor, NULL);
}

belay_case belay_on_hangup(belay_stream *stream)
{
    static const struct belay__io_case_type type =
        BELAY__IO_CASE_TYPE("hang-up", check_hangup, check_hangup);

    return (belay_case){.type = stream ? &type.base : NULL, .object = stream};
}

/* Returns a reference to the stream's handle, or NULL if memory has run out. */
static belay_scope *retain_connected(belay_stream *stream)
{
    struct belay__descriptor *descriptor = &stream->descriptor;

    belay__descriptor_lock(descriptor);
    belay_scope *connected = descriptor->connected ?: belay_scope_detached();
    if (connected) {
        descriptor->connected = belay_scope_retain(connected);
        if (stream->transport->blocks)
            belay__descriptor_hang_up(descriptor);
        belay__descriptor_guard_connected(descriptor);
    }
    belay__descriptor_unlock(descriptor);
    return connected;
}

bool belay_while_connected_enter(belay_await *await, belay_stream *stream)
{
    belay_scope *connected = retain_connected(stream);
    bool entered = connected && belay__within_enter(await, connected, true);

    belay_scope_release(connected);
    return entered;
}
