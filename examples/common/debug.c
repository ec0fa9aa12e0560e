#include "debug.h"

#include <stdlib.h>

static bool is_local(belay_stream *conn)
{
    belay_address peer;

    return belay_stream_peer_address(conn, &peer) == 0 && belay_address_is_loopback(&peer);
}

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

BELAY_TASK(debug_page)
{
    BELAY_BEGIN;
    if (!is_local(self->exchange->conn)) {
        http_respond_text(self->exchange, 403, "This page is only for loopback clients.\n");
        BELAY_RETURN(0);
    }
    const char *query = strchr(http_target(self->exchange), '?');
    self->format = query && strcmp(query, "?json") == 0 ? BELAY_JSON : BELAY_TEXT;
    self->runtime = belay_runtime_current();
    BELAY_DEFER(free(self->body));
    BELAY_AWAIT(belay_blocking(write_body, self));
    http_respond(self->exchange, 200, self->content_type, self->body, self->size);
    BELAY_END;
}
