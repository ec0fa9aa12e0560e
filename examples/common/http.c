/*
 * The life of an HTTP connection. Between requests it is one small frame, `http_connection`. When
 * bytes come, that calls `burst`, which answers requests until no more are buffered.
 */
#include "http.h"

#define LAST_WORD_NS BELAY_MS(500)

/*
 * A client that has shut down only its sending side looks like one that has gone. So a request gets
 * this long before a hang-up counts.
 */
#define QUICK_NS BELAY_MS(100)

enum { BATCH_BYTES = 16 * 1024 };

int64_t http_timeout_ms = 30000;
int64_t http_idle_ms = 120000;

static const struct http_route *main_routes;

static void refuse_method(struct http_exchange *exchange, llhttp_method_t allowed)
{
    static const char text[] = "This path does not take that method.\n";

    http_begin_content(exchange, 405, "text/plain", strlen(text));
    http_add_header(&exchange->output, "Allow",
                    allowed == HTTP_GET ? "GET, HEAD" : llhttp_method_name(allowed));
    http_end_response(exchange, text, strlen(text));
}

/* Answers the request and returns NULL, or else returns the task that will. */
static const belay_task_type *dispatch(const struct http_route *routes,
                                       struct http_exchange *exchange)
{
    const char *target = http_target(exchange);
    size_t path_size = strcspn(target, "?");
    llhttp_method_t method = exchange->request.parser.method;

    for (const struct http_route *route = routes; route->answer || route->task; route++) {
        if (route->path && (strncmp(route->path, target, path_size) != 0 || route->path[path_size]))
            continue;
        if (route->path && route->method != (method == HTTP_HEAD ? HTTP_GET : method))
            refuse_method(exchange, route->method);
        else if (route->answer)
            route->answer(exchange);
        else
            return route->task;
        return NULL;
    }
    http_respond_text(exchange, 404, "There is nothing at this path.\n");
    return NULL;
}

/* Answers a request that could not be read. Returns an error that leaves nobody to answer. */
static int refuse_request(struct http_exchange *exchange, int error)
{
    const char *problem = exchange->request.problem;

    if (error == -EBADMSG || error == -ENODATA)
        http_respond_text(exchange, 400, problem ? problem : "The request is not valid HTTP/1.\n");
    else if (error == -ENOTSUP)
        http_respond_text(exchange, 501, "The server has no tunnels or transfer codings.\n");
    else if (error == -ETIMEDOUT)
        http_respond_text(exchange, 408, "The request did not arrive in time.\n");
    else if (error == -EFBIG)
        http_respond_text(exchange, 413, "The request's body is over 16 MB.\n");
    else if (error == -EMSGSIZE)
        http_respond_text(exchange, 431, "The request has over 16 KB of headers, or over 128.\n");
    else
        return error;
    return 0;
}

static bool expects_continue(const struct http_message *request)
{
    const char *expect = http_find_header(request, "Expect");

    return expect && strcasecmp(expect, "100-continue") == 0 && request->parser.http_minor > 0;
}

/* Waits for the rest of a request. */
struct read_request {
    struct http_exchange *exchange;
    const char *data;
    bool invited;
};

BELAY_STATIC_TASK(read_request)
{
    BELAY_BEGIN;
    while (self->exchange->request.progress != HTTP_COMPLETE) {
        if (self->exchange->request.progress == HTTP_IN_BODY && !self->invited) {
            self->invited = true;
            if (expects_continue(&self->exchange->request))
                buffer_add_text(&self->exchange->output, "HTTP/1.1 100 Continue\r\n\r\n");
        }
        BELAY_AWAIT(belay_call(server_flush, .conn = self->exchange->conn,
                               .output = &self->exchange->output));

        int size;
        BELAY_AWAIT_INTO(size, belay_peek(self->exchange->conn, 1, &self->data));
        BELAY_CHECK(
            http_message_parse(&self->exchange->request, self->exchange->conn, self->data, size));
    }
    BELAY_END;
}

struct watch_client {
    belay_stream *conn;
};

BELAY_STATIC_TASK(watch_client)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_sleep(QUICK_NS));
    BELAY_AWAIT(belay_wait_hangup(self->conn));
    BELAY_END;
}

/* Runs a route's task in a race with the client's hang-up and the deadline. */
struct handle_request {
    struct http_exchange *exchange;
    const belay_task_type *task;
    int64_t deadline_ns;
    belay_group race;
};

BELAY_STATIC_TASK(handle_request)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_group_open(&self->race, .policy = BELAY_RACE));
    BELAY_CHECK(belay_spawn(&self->race, watch_client, .conn = self->exchange->conn));
    BELAY_CHECK(belay_spawn_type(&self->race, self->task, &self->exchange, sizeof self->exchange));

    int status;
    BELAY_OBSERVE(status, belay_timeout_at(self->deadline_ns, belay_join(&self->race)));
    if (self->exchange->output.size)
        BELAY_RETURN(0); /* answered, if only just */
    if (status >= 0)
        BELAY_RETURN(-ECONNRESET); /* the hang-up won */
    if (status == -ETIMEDOUT) {
        http_respond_text(self->exchange, 504, "The request ran past its deadline.\n");
    } else if (status == BELAY_CANCELLED) {
        http_respond_text(self->exchange, 503, "The server is shutting down.\n");
    } else {
        belay_report_error(status);
        http_respond_text(self->exchange, 500, "The request failed.\n");
    }
    BELAY_END;
}

/* Operation: sends the responses so far, unless the client takes too long to read them. */
#define send_output(exchange, timeout_ns)                                        \
    belay_timeout(timeout_ns, belay_call(server_flush, .conn = (exchange)->conn, \
                                         .output = &(exchange)->output))

/* Returns whether the connection stays open. */
struct burst {
    const struct http_route *routes;
    struct http_exchange exchange;
    const char *data; /* from the latest peek */
    int size;
    int64_t deadline_ns;
    const belay_task_type *task;
};

BELAY_STATIC_TASK(burst)
{
    BELAY_BEGIN;
    BELAY_DEFER(http_message_free(&self->exchange.request), buffer_free(&self->exchange.output));
    /* A client that would not read is cut off. A close would wait for it to take earlier replies.
     */
    BELAY_DEFER(if (belay_outcome() == -ETIMEDOUT || belay_outcome() == -ECONNABORTED)
                    belay_stream_abort(self->exchange.conn));
    for (;;) {
        /* Most requests are whole and are answered at once, with no await and no timer. */
        http_message_begin(&self->exchange.request, HTTP_REQUEST);
        int status = http_message_parse(&self->exchange.request, self->exchange.conn, self->data,
                                        self->size);
        if (status == 0 && self->exchange.request.progress == HTTP_NOT_BEGUN)
            break; /* only blank lines */

        self->deadline_ns = 0;
        if (status == 0 && self->exchange.request.progress != HTTP_COMPLETE) {
            self->deadline_ns = belay_now() + BELAY_MS(http_timeout_ms);
            BELAY_CATCH(status,
                        belay_timeout_at(self->deadline_ns,
                                         belay_call(read_request, .exchange = &self->exchange)));
        }

        if (status < 0) {
            BELAY_CHECK(refuse_request(&self->exchange, status));
        } else if ((self->task = dispatch(self->routes, &self->exchange))) {
            if (!self->deadline_ns)
                self->deadline_ns = belay_now() + BELAY_MS(http_timeout_ms);
            if (self->exchange.output.size)
                BELAY_AWAIT(send_output(&self->exchange, BELAY_MS(http_timeout_ms)));
            BELAY_AWAIT(belay_call(handle_request, .exchange = &self->exchange, .task = self->task,
                                   .deadline_ns = self->deadline_ns));
            if (belay_is_cancelled())
                BELAY_AWAIT(belay_shield(send_output(&self->exchange, LAST_WORD_NS)));
        }

        if (self->exchange.last || !belay_stream_buffered(self->exchange.conn))
            break;
        if (self->exchange.output.size >= BATCH_BYTES)
            BELAY_AWAIT(send_output(&self->exchange, BELAY_MS(http_timeout_ms)));
        BELAY_AWAIT_INTO(self->size, belay_peek(self->exchange.conn, 1, &self->data));
    }
    BELAY_AWAIT(send_output(&self->exchange, BELAY_MS(http_timeout_ms)));
    BELAY_RETURN(!self->exchange.last);
    BELAY_END;
}

BELAY_TASK(http_connection)
{
    BELAY_BEGIN;
    bool open;
    do {
        int size;
        BELAY_CATCH(size, belay_within(server_idling(BELAY_MS(http_idle_ms)),
                                       belay_peek(self->conn, 1, &self->data)));
        if (size < 0)
            BELAY_AWAIT_INTO(size, server_last_look(self->conn, &self->data));
        if (size == 0)
            BELAY_RETURN(0);
        BELAY_AWAIT_INTO(open,
                         belay_call(burst, .routes = self->routes ? self->routes : main_routes,
                                    .exchange.conn = self->conn, .data = self->data, .size = size));
    } while (open);
    BELAY_AWAIT(belay_call(server_linger, .conn = self->conn));
    BELAY_END;
}

int http_run(const struct http_route *routes)
{
    main_routes = routes;
    return server_run(BELAY_TASK_TYPE(http_connection));
}
