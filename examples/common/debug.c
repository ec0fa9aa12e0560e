#include "debug.h"

#include "http.h"

#include <stdlib.h>

int64_t debug_port = -1;

struct debug_page {
    struct http_exchange *exchange;
    belay_runtime *runtime;
    belay_format format;
    const char *content_type;
    char *body;
    size_t size;
};

static bool is_at(const struct debug_page *page, const char *path)
{
    return strncmp(http_target(page->exchange), path, strlen(path)) == 0;
}

static int write_dump(struct debug_page *page, FILE *out)
{
    if (is_at(page, "/metrics")) {
        page->content_type = "text/plain; version=0.0.4; charset=utf-8";
        return belay_dump_metrics(page->runtime, out);
    }
    page->content_type =
        page->format == BELAY_JSON ? "application/json" : "text/plain; charset=utf-8";
    return is_at(page, "/debug/tasks") ? belay_dump_tasks(page->runtime, out, page->format)
                                       : belay_dump_cancels(page->runtime, out, page->format);
}

/* A dump of many tasks takes milliseconds, so this runs on the blocking pool. */
static int write_body(void *context)
{
    struct debug_page *page = context;
    FILE *out = open_memstream(&page->body, &page->size);
    if (!out)
        return -ENOMEM;

    int error = write_dump(page, out);
    return fclose(out) && !error ? -ENOMEM : error;
}

BELAY_STATIC_TASK(debug_page)
{
    BELAY_BEGIN;
    const char *query = strchr(http_target(self->exchange), '?');
    self->format = query && strcmp(query, "?json") == 0 ? BELAY_JSON : BELAY_TEXT;
    self->runtime = belay_runtime_current();
    BELAY_DEFER(free(self->body));
    BELAY_AWAIT(belay_blocking(write_body, self));
    http_respond(self->exchange, 200, self->content_type, self->body, self->size);
    BELAY_END;
}

static const struct http_route debug_routes[] = {
    {"/debug/tasks", HTTP_GET, .task = BELAY_TASK_TYPE(debug_page)},
    {"/debug/cancels", HTTP_GET, .task = BELAY_TASK_TYPE(debug_page)},
    {"/metrics", HTTP_GET, .task = BELAY_TASK_TYPE(debug_page)},
    {0},
};

struct debug_connection {
    belay_stream *conn;
};

BELAY_STATIC_TASK(debug_connection)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(http_connection, .conn = self->conn, .routes = debug_routes));
    BELAY_END;
}

void debug_configure(void)
{
    if (debug_port < 0)
        return;
    setenv("BELAY_TRACE", "on", false); /* for /debug/cancels, unless the user says otherwise */
    server_add_debug_port((int)debug_port, BELAY_TASK_TYPE(debug_connection));
}
