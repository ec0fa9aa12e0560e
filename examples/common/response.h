/* A request, and the writing of its response. */
#ifndef EXAMPLES_RESPONSE_H
#define EXAMPLES_RESPONSE_H

#include "message.h"

struct http_exchange {
    belay_stream *conn;
    struct http_message request;
    struct buffer output; /* responses that have not been sent yet */
    bool last;            /* the connection closes after this response */
};

/* The path and query of the request, even if its target was a whole URI. */
static inline const char *http_target(const struct http_exchange *exchange)
{
    return exchange->request.target;
}

/* Adds a whole response. */
void http_respond(struct http_exchange *exchange, int status, const char *content_type,
                  const char *body, size_t size);

void http_respond_text(struct http_exchange *exchange, int status, const char *text);

/* The parts of a response: its first line, any number of headers, and the rest. */
void http_begin_response(struct http_exchange *exchange, int status, const char *reason);
void http_add_header(struct buffer *output, const char *name, const char *value);
void http_add_content_length(struct buffer *output, size_t size);
void http_end_response(struct http_exchange *exchange, const char *body, size_t size);

/* As http_begin_response(), with the headers that http_respond() adds. */
void http_begin_content(struct http_exchange *exchange, int status, const char *content_type,
                        size_t size);

#endif
