#include "response.h"

#include "server.h"

#include <time.h>

static const char *reason_for(int status)
{
    switch (status) {
    case 200:
        return "OK";
    case 400:
        return "Bad Request";
    case 404:
        return "Not Found";
    case 405:
        return "Method Not Allowed";
    case 408:
        return "Request Timeout";
    case 413:
        return "Content Too Large";
    case 431:
        return "Request Header Fields Too Large";
    case 500:
        return "Internal Server Error";
    case 501:
        return "Not Implemented";
    case 502:
        return "Bad Gateway";
    case 503:
        return "Service Unavailable";
    case 504:
        return "Gateway Timeout";
    default:
        return "";
    }
}

/* A thread-local is safe here, because no await comes between this call and the use of its text. */
static const char *date_now(void)
{
    static _Thread_local char text[32];
    static _Thread_local time_t written;
    time_t now = time(NULL);
    struct tm parts;

    if (now != written)
        strftime(text, sizeof text, "%a, %d %b %Y %T GMT", gmtime_r(&now, &parts));
    written = now;
    return text;
}

void http_begin_response(struct http_exchange *exchange, int status, const char *reason)
{
    buffer_add_text(&exchange->output, "HTTP/1.1 ");
    buffer_add_number(&exchange->output, (size_t)status);
    buffer_add_text(&exchange->output, " ");
    buffer_add_text(&exchange->output, reason);
    buffer_add_text(&exchange->output, "\r\n");
}

void http_add_header(struct buffer *output, const char *name, const char *value)
{
    buffer_add_text(output, name);
    buffer_add_text(output, ": ");
    buffer_add_text(output, value);
    buffer_add_text(output, "\r\n");
}

void http_add_content_length(struct buffer *output, size_t size)
{
    buffer_add_text(output, "Content-Length: ");
    buffer_add_number(output, size);
    buffer_add_text(output, "\r\n");
}

void http_end_response(struct http_exchange *exchange, const char *body, size_t size)
{
    const struct http_message *request = &exchange->request;

    exchange->last |= !request->keep_alive || server_is_draining();
    if (exchange->last)
        http_add_header(&exchange->output, "Connection", "close");
    else if (request->parser.http_minor == 0)
        http_add_header(&exchange->output, "Connection", "keep-alive");
    buffer_add_text(&exchange->output, "\r\n");
    if (request->parser.method != HTTP_HEAD)
        buffer_add(&exchange->output, body, size);
}

void http_begin_content(struct http_exchange *exchange, int status, const char *content_type,
                        size_t size)
{
    http_begin_response(exchange, status, reason_for(status));
    http_add_header(&exchange->output, "Date", date_now());
    http_add_header(&exchange->output, "Content-Type", content_type);
    http_add_content_length(&exchange->output, size);
}

void http_respond(struct http_exchange *exchange, int status, const char *content_type,
                  const char *body, size_t size)
{
    http_begin_content(exchange, status, content_type, size);
    http_end_response(exchange, body, size);
}

void http_respond_text(struct http_exchange *exchange, int status, const char *text)
{
    http_respond(exchange, status, "text/plain", text, strlen(text));
}
