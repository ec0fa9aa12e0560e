/* Sends each client's bytes back to it. common/server.c has the accept loop and the drain. */
#include "common/server.h"

struct echo {
    belay_stream *conn;
    const char *data; /* points into the stream, so an idle client needs no buffer */
    int size;
};

BELAY_STATIC_TASK(echo)
{
    BELAY_BEGIN;
    /* An echo that stops short of what the client sent must not end cleanly. */
    BELAY_DEFER(if (belay_outcome() < 0 && has_input(self->conn)) belay_stream_abort(self->conn));
    for (;;) {
        /* A drain ends this wait, but lets the write below finish. */
        BELAY_CATCH(self->size,
                    belay_within(server_draining(), belay_peek(self->conn, 1, &self->data)));
        if (self->size < 0)
            BELAY_AWAIT_INTO(self->size, server_last_look(self->conn, &self->data));
        if (self->size == 0)
            break;
        BELAY_AWAIT(belay_write(self->conn, self->data, self->size));
        belay_stream_consume(self->conn, self->size);
    }
    BELAY_END;
}

int main(int argc, char **argv)
{
    server_configure(argc, argv, "Sends back whatever it receives.", 7000, NULL);
    return server_run(BELAY_TASK_TYPE(echo));
}
