/* A web server with a deadline on each request. common/http.c has the life of a connection. */
#include "common/debug.h"
#include "common/http.h"

#include <stdlib.h>

static void greet(struct http_exchange *exchange)
{
    http_respond_text(exchange, 200, "Hello from belay\n");
}

static void echo_body(struct http_exchange *exchange)
{
    const struct buffer *body = &exchange->request.body;

    http_respond(exchange, 200, "application/octet-stream", body->data, body->size);
}

/* The number after `prefix` in the query; -1 if it is not one up to `most`; or `otherwise`. */
static int64_t query_number(const struct http_exchange *exchange, const char *prefix, int64_t max,
                            int64_t otherwise)
{
    for (const char *at = strchr(http_target(exchange), '?'); at; at = strchr(at, '&')) {
        if (strncmp(++at, prefix, strlen(prefix)) == 0) {
            at += strlen(prefix);
            return parse_digits(at, strcspn(at, "&"), max);
        }
    }
    return otherwise;
}

struct nap {
    struct http_exchange *exchange;
};

/* Nothing here mentions the deadline, the client's leaving or shutdown. Each ends the sleep. */
BELAY_STATIC_TASK(nap)
{
    BELAY_BEGIN;
    int64_t ms = query_number(self->exchange, "ms=", MAX_MS, -1);
    int64_t percent = query_number(self->exchange, "percent=", 100, 100);
    if (ms < 0 || percent < 0) {
        http_respond_text(self->exchange, 400,
                          "Use /sleep?ms=N[&percent=P], in whole numbers up to a year and 100.\n");
        BELAY_RETURN(0);
    }
    if (percent == 100 || random() % 100 < percent)
        BELAY_AWAIT(belay_sleep(BELAY_MS(ms)));
    http_respond_text(self->exchange, 200, "Slept\n");
    BELAY_END;
}

static const struct http_route routes[] = {
    {"/", HTTP_GET, .answer = greet},
    {"/echo", HTTP_POST, .answer = echo_body},
    {"/sleep", HTTP_GET, .task = BELAY_TASK_TYPE(nap)},
    {0},
};

int main(int argc, char **argv)
{
    static const struct option_spec options[] = {HTTP_SERVER_OPTIONS, DEBUG_OPTION, {0}};

    server_configure(argc, argv,
                     "Serves GET /, GET /sleep?ms=N and POST /echo.\n"
                     "The debug pages are /debug/tasks, /debug/cancels and /metrics.",
                     8080, options);
    debug_configure();
    return http_run(routes);
}
