/* belay-bench serve: the responder of the peer programs, on belay. */
#include "bench/commands.h"
#include "bench/common/options.h"
#include "bench/serve/bare.h"
#include "bench/workloads/http.h"
#include "bench/workloads/loopback.h"

#include <stdlib.h>

struct respond {
    belay_stream *stream;
    int status;
    char request[4096];
};

/* A client's error ends only its own connection, and is not worth a report. */
BELAY_STATIC_TASK(respond)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_stream_close(self->stream));
    while (self->status == 0) {
        BELAY_CATCH(self->status,
                    belay_timeout(BELAY_SEC(10), belay_read_until(self->stream, self->request,
                                                                  sizeof self->request, HTTP_END)));
        if (self->status <= 0)
            break;
        BELAY_CATCH(self->status,
                    belay_write(self->stream, HTTP_RESPONSE, sizeof HTTP_RESPONSE - 1));
    }
    BELAY_END;
}

struct serve {
    int port;
    belay_listener *listener;
    belay_stream *stream;
    belay_group clients;
};

BELAY_STATIC_TASK(serve)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_listen(&self->listener, LOOPBACK, self->port));
    BELAY_DEFER(belay_listener_close(self->listener));
    for (;;) {
        BELAY_AWAIT(belay_accept(self->listener, &self->stream));
        if (belay_spawn(&self->clients, respond, .stream = self->stream) < 0)
            belay_stream_close(self->stream);
    }
    BELAY_END;
}

int serve_command(int argc, char **argv)
{
    int64_t port = 8080;
    int64_t workers = 0;
    bool bare = false;
    const struct option_spec options[] = {
        {"port", "P", "The port on " LOOPBACK " (8080)", COUNT(&port), .min = 1, .max = 65535},
        {"workers", "W", "Worker threads (one for each core)", COUNT(&workers), .min = 1,
         .max = 1024},
        {"bare", NULL, "Serve with io_uring alone, on one thread", .flag = &bare},
        {0},
    };
    const struct usage usage = {
        .synopsis = "serve [OPTION]...",
        .summary = "Answers every HTTP request with a short 200, until it is killed.",
        .options = options,
    };

    parse_command_line(&usage, argc, argv);
    if (bare && workers > 1)
        die_of_usage("--bare has only one worker");
    allow_all_descriptors();
    if (bare)
        serve_bare((int)port);
    belay_config config = {.workers = (unsigned)workers};
    int status = belay_run(&config, serve, .port = (int)port);
    die("cannot serve on " LOOPBACK ":%d: %s", (int)port, belay_strerror(status));
}
