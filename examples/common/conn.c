#include "conn.h"

#define LINGER_NS BELAY_SEC(1)

bool socket_has(belay_stream *conn, short events)
{
    struct pollfd question = {.fd = belay_stream_fd(conn), .events = events};

    return question.fd < 0 || poll(&question, 1, 0) > 0;
}

bool has_input(belay_stream *conn)
{
    return socket_has(conn, POLLIN) || belay_stream_buffered(conn);
}

BELAY_TASK(server_flush)
{
    BELAY_BEGIN;
    if (self->output->failed)
        BELAY_RETURN(-ENOMEM);
    if (self->output->size)
        BELAY_AWAIT(belay_write(self->conn, self->output->data, self->output->size));
    self->output->size = 0;
    BELAY_END;
}

struct discard_input {
    belay_stream *conn;
    const char *data;
    int size;
};

BELAY_STATIC_TASK(discard_input)
{
    BELAY_BEGIN;
    do {
        BELAY_AWAIT_INTO(self->size, belay_peek(self->conn, 1, &self->data));
        belay_stream_consume(self->conn, self->size);
    } while (self->size);
    BELAY_END;
}

BELAY_TASK(server_linger)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_stream_shutdown(self->conn));
    BELAY_AWAIT(belay_timeout(LINGER_NS, belay_call(discard_input, .conn = self->conn)));
    BELAY_END;
}
