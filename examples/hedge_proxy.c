/*
 * An HTTP proxy that sends a slow request a second time, and cancels the attempt that loses.
 * common/http.c gives each request its deadline, and cancels it if the client leaves.
 */
#include "common/http.h"
#include "proxy/backend.h"
#include "proxy/forward.h"
#include "proxy/round_trip.h"

#include <stdio.h>

enum { ATTEMPTS = 2 };

static int64_t hedge_ms = 10;

/* Connects to `*backend` or, if that is down, to the next one that is not. */
struct connect_backend {
    struct backend **backend;
    belay_stream **conn;
    const struct backend *first;
};

BELAY_STATIC_TASK(connect_backend)
{
    BELAY_BEGIN;
    self->first = *self->backend;
    for (;;) {
        int status;
        BELAY_CATCH(status,
                    belay_connect(self->conn, (*self->backend)->host, (*self->backend)->port));
        if (status >= 0 || (*self->backend)->next == self->first)
            BELAY_RETURN(status);
        *self->backend = (*self->backend)->next;
    }
    BELAY_END;
}

struct attempt {
    struct backend *backend;
    const struct request *request;
    struct http_message *response;
    belay_stream *conn;
};

/* After an error or a cancel a response may yet come, and the next client would get it. */
static void end_attempt(struct attempt *attempt, int status)
{
    if (status >= 0 && attempt->response->keep_alive) {
        backend_put(attempt->backend, attempt->conn);
        return;
    }
    /* A close would go on trying to deliver a body that the backend has refused. */
    bool refused = status < 0 || attempt->response->parser.status_code / 100 != 2;
    if (attempt->conn && attempt->request->has_body && refused)
        belay_stream_abort(attempt->conn);
    belay_stream_close(attempt->conn);
}

BELAY_STATIC_TASK(attempt)
{
    BELAY_BEGIN;
    BELAY_DEFER(end_attempt(self, belay_outcome()));

    if ((self->conn = backend_take(self->backend))) {
        int status;
        BELAY_CATCH(status, belay_call(round_trip, .conn = self->conn, .request = self->request,
                                       .response = self->response));
        if (status >= 0 || self->response->progress != HTTP_NOT_BEGUN || !self->request->is_safe)
            BELAY_RETURN(status);
        /* The backend closed this pooled connection just as we used it. */
        belay_stream_close(self->conn);
        self->conn = NULL;
    }
    BELAY_AWAIT(belay_call(connect_backend, .backend = &self->backend, .conn = &self->conn));
    BELAY_AWAIT(belay_call(round_trip, .conn = self->conn, .request = self->request,
                           .response = self->response));
    BELAY_END;
}

/* Not PUT or DELETE: the copy that lost could arrive late, and undo the client's next request. */
static bool is_safe(llhttp_method_t method)
{
    return method == HTTP_GET || method == HTTP_HEAD || method == HTTP_OPTIONS ||
           method == HTTP_TRACE;
}

struct proxy {
    struct http_exchange *exchange;
    struct request request;
    struct attempt attempts[ATTEMPTS];
    struct http_message responses[ATTEMPTS];
    int winner;
};

static int begin_proxy(struct proxy *proxy)
{
    const struct http_message *message = &proxy->exchange->request;
    struct backend *backend = backends_pick();

    proxy->request.is_head = message->parser.method == HTTP_HEAD;
    proxy->request.is_safe = is_safe(message->parser.method);
    proxy->request.has_body = message->body.size > 0;
    forward_request(message, backend->name, &proxy->request.text);
    for (int i = 0; i < ATTEMPTS; i++, backend = backend->next)
        proxy->attempts[i] = (struct attempt){
            .backend = backend, .request = &proxy->request, .response = &proxy->responses[i]};
    return proxy->request.text.failed ? -ENOMEM : 0;
}

static void end_proxy(struct proxy *proxy)
{
    buffer_free(&proxy->request.text);
    for (int i = 0; i < ATTEMPTS; i++)
        http_message_free(&proxy->responses[i]);
}

/*
 * A backend that refuses a body and closes with it unread resets the connection, which can cut its
 * response short. The client then gets that status, though not the part of the text that came.
 */
static void explain_failure(struct proxy *proxy, int error)
{
    const struct http_message *response = &proxy->responses[0];
    int status = response->parser.status_code;
    bool refused =
        proxy->request.has_body && response->progress == HTTP_IN_BODY && status / 100 == 4;
    char text[128];

    snprintf(text, sizeof text, "The backend %s: %s.\n",
             refused ? "refused the request, and its answer broke off" : "failed",
             belay_strerror(error));
    http_respond_text(proxy->exchange, refused ? status : 502, text);
}

BELAY_STATIC_TASK(proxy)
{
    BELAY_BEGIN;
    BELAY_DEFER(end_proxy(self));
    BELAY_CHECK(begin_proxy(self));

    int status;
    BELAY_CATCH(status,
                belay_hedge(BELAY_TASK_TYPE(attempt), self->attempts,
                            self->request.is_safe ? ATTEMPTS : 1, .delay_ns = BELAY_MS(hedge_ms),
                            .winner = &self->winner, .quiet = true));
    if (status >= 0)
        forward_response(&self->responses[self->winner], self->exchange);
    else
        explain_failure(self, status);
    BELAY_END;
}

int main(int argc, char **argv)
{
    static const struct http_route routes[] = {{.task = BELAY_TASK_TYPE(proxy)}, {0}};
    static const struct option_spec options[] = {
        {"backend", "HOST:PORT", "A server to ask; repeat it for more", .take = backends_add},
        {"hedge-ms", "N", "How long to wait before asking again", &hedge_ms, .max = MAX_MS},
        HTTP_SERVER_OPTIONS,
        {0},
    };

    server_configure(argc, argv, "Passes HTTP requests on, and hedges the slow ones.", 8081,
                     options);
    if (!backends_pick())
        options_refuse("at least one --backend HOST:PORT is needed");
    int status = http_run(routes);
    backends_free();
    return status;
}
