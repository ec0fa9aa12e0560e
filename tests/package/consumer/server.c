/* Serves one greeting on a free loopback port, fetches it, and prints it. */
#include <belay.h>

#include <stdio.h>

static const char greeting[] = "on belay";

struct serve {
    belay_listener *listener;
    belay_stream *conn;
};

BELAY_STATIC_TASK(serve)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_accept(self->listener, &self->conn));
    BELAY_DEFER(belay_stream_close(self->conn));
    BELAY_AWAIT(belay_write(self->conn, greeting, sizeof greeting));
    BELAY_END;
}

struct fetch {
    belay_listener *listener;
    belay_stream *conn;
    belay_group server;
    char reply[sizeof greeting];
};

BELAY_STATIC_TASK(fetch)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_listen(&self->listener, "127.0.0.1", 0));
    BELAY_DEFER(belay_listener_close(self->listener));
    BELAY_CHECK(belay_spawn(&self->server, serve, .listener = self->listener));

    BELAY_AWAIT(belay_connect(&self->conn, "127.0.0.1", belay_listener_port(self->listener)));
    BELAY_DEFER(belay_stream_close(self->conn));
    BELAY_AWAIT(belay_timeout(BELAY_SEC(30),
                              belay_read_exactly(self->conn, self->reply, sizeof self->reply)));
    puts(self->reply);
    BELAY_END;
}

int main(void)
{
    belay_config config = {.workers = 2};
    int status = belay_run(&config, fetch);
    if (status < 0)
        fprintf(stderr, "%s\n", belay_strerror(status));
    return status < 0;
}
