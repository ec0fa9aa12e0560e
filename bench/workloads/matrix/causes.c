/* The columns of the matrix. Whatever causes a cancel notes the time just before it does. */
#include "bench/workloads/matrix/matrix.h"

#include <sys/socket.h>

struct in_scope {
    struct request *request;
    int status;
};

BELAY_STATIC_TASK(in_scope)
{
    BELAY_BEGIN;
    BELAY_CATCH(self->status,
                belay_within(self->request->scope, belay_call(handler, .request = self->request)));
    BELAY_END;
}

struct canceller {
    struct request *request;
};

BELAY_STATIC_TASK(canceller)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_event_wait(&self->request->go));
    self->request->caused_ns = belay_now();
    belay_scope_cancel(self->request->scope);
    BELAY_END;
}

struct beside_canceller {
    struct request *request;
    belay_group canceller;
};

BELAY_STATIC_TASK(beside_canceller)
{
    BELAY_BEGIN;
    must(belay_spawn(&self->canceller, canceller, .request = self->request), "spawn");
    BELAY_AWAIT(belay_call(in_scope, .request = self->request));
    BELAY_END;
}

struct while_connected {
    struct request *request;
    int status;
};

BELAY_STATIC_TASK(while_connected)
{
    BELAY_BEGIN;
    BELAY_CATCH(self->status, belay_while_connected(self->request->client.near,
                                                    belay_call(handler, .request = self->request)));
    BELAY_END;
}

static void tell_task(struct request *request)
{
    belay_event_set(&request->go);
}

static void cancel_from_thread(struct request *request)
{
    request->caused_ns = belay_now();
    belay_scope_cancel(request->scope);
}

static void hang_up(struct request *request)
{
    int fd = belay_stream_fd(request->client.far);

    request->caused_ns = belay_now();
    if (shutdown(fd, SHUT_WR) != 0)
        die("cannot hang up: %m");
}

const struct cause causes[] = {
    {"deadline", "The request's deadline passes", .owner = BELAY_TASK_TYPE(in_scope)},
    {"task", "Another task cancels it", BELAY_TASK_TYPE(beside_canceller), .set_off = tell_task},
    {"thread", "A plain thread cancels it", BELAY_TASK_TYPE(in_scope),
     .set_off = cancel_from_thread},
    {"failure", "One more child of it fails", BELAY_TASK_TYPE(in_scope), tell_task, .fails = true},
    {"hangup", "Its TCP client hangs up", BELAY_TASK_TYPE(while_connected), hang_up,
     .has_client = true},
    {0},
};
