#include "forward.h"

#include <strings.h>

/* Whether a list such as "close, X-Trace" has this name. */
static bool lists(const char *list, const char *name)
{
    while (*(list += strspn(list, ", \t"))) {
        size_t size = strcspn(list, ", \t");

        if (strncasecmp(list, name, size) == 0 && !name[size])
            return true;
        list += size;
    }
    return false;
}

static bool stops_here(const struct http_message *message, const char *name)
{
    static const char *const always[] = {
        "Connection",
        "Content-Length",
        "Expect",
        "Host",
        "Keep-Alive",
        "Proxy-Authenticate",
        "Proxy-Authorization",
        "Proxy-Connection",
        "TE",
        "Trailer",
        "Transfer-Encoding",
        "Upgrade",
    };

    for (size_t i = 0; i < sizeof always / sizeof *always; i++) {
        if (strcasecmp(name, always[i]) == 0)
            return true;
    }
    for (struct http_header header = {0}; http_next_header(message, &header);) {
        if (strcasecmp(header.name, "Connection") == 0 && lists(header.value, name))
            return true;
    }
    return false;
}

static void copy_headers(const struct http_message *message, struct buffer *output)
{
    for (struct http_header header = {0}; http_next_header(message, &header);) {
        if (!stops_here(message, header.name))
            http_add_header(output, header.name, header.value);
    }
    http_add_header(output, "Via", message->parser.http_minor ? "1.1 belay" : "1.0 belay");
}

void forward_request(const struct http_message *request, const char *host, struct buffer *output)
{
    buffer_add_text(output, llhttp_method_name(request->parser.method));
    buffer_add_text(output, " ");
    buffer_add_text(output, request->target);
    buffer_add_text(output, " HTTP/1.1\r\n");
    buffer_add_text(output, "Host: ");
    if (request->host)
        buffer_add(output, request->host, request->host_size);
    else
        buffer_add_text(output, host);
    buffer_add_text(output, "\r\n");
    copy_headers(request, output);
    if (http_find_header(request, "Content-Length") ||
        http_find_header(request, "Transfer-Encoding"))
        http_add_content_length(output, request->body.size);
    buffer_add_text(output, "\r\n");
    buffer_add(output, request->body.data, request->body.size);
}

void forward_response(const struct http_message *response, struct http_exchange *exchange)
{
    const char *claimed_length = http_find_header(response, "Content-Length");

    http_begin_response(exchange, response->parser.status_code, response->head.data);
    copy_headers(response, &exchange->output);
    if (http_may_have_body(response))
        http_add_content_length(&exchange->output, response->body.size);
    else if (claimed_length) /* of the body that a GET would have had */
        http_add_header(&exchange->output, "Content-Length", claimed_length);
    http_end_response(exchange, response->body.data, response->body.size);
}
