/* One HTTP request or response, collected by llhttp. */
#ifndef EXAMPLES_MESSAGE_H
#define EXAMPLES_MESSAGE_H

#include "buffer.h"
#include "syntax.h"

#include <belay.h>
#include <llhttp.h>

enum {
    HTTP_MAX_HEAD_BYTES = 16 * 1024,
    HTTP_MAX_HEADERS = 128,
    HTTP_MAX_BODY_BYTES = 16 * 1024 * 1024,
};

enum http_progress { HTTP_NOT_BEGUN, HTTP_IN_HEAD, HTTP_IN_BODY, HTTP_COMPLETE };

struct http_message {
    llhttp_t parser;    /* has the method, the version and the status */
    struct buffer head; /* strings: the target or reason, then each header's name and value */
    struct buffer body; /* without its chunking */
    const char *target; /* of a request: its path and query, or `*` */
    const char *host;   /* whom a request is for, not terminated; NULL if it does not say */
    size_t host_size;
    enum http_progress progress;
    enum http_scan scan;
    size_t head_bytes; /* as they were received */
    int header_count;
    int error;
    const char *problem; /* for some cases of -EBADMSG, a line that says what is wrong */
    bool keep_alive;     /* the sender allows another message on the connection */
    bool answers_head;   /* set by the caller: a response that has no body, whatever it says */
};

struct http_header {
    const char *name;
    const char *value;
};

/* Readies a message that is zeroed or has been used. */
void http_message_begin(struct http_message *message, llhttp_type_t type);

void http_message_free(struct http_message *message);

/*
 * Parses what belay_peek() gave, and consumes what it took, which is never part of the next
 * message.
 *
 * Returns 0, whether or not it is complete; -EBADMSG; -EMSGSIZE if the head is too large, or -EFBIG
 * if the body is; -ENOTSUP for CONNECT, or a transfer coding other than chunked; -ENODATA if the
 * stream ended too soon; or -ENOMEM.
 */
int http_message_parse(struct http_message *message, belay_stream *conn, const char *data,
                       size_t size);

/* False for the responses that end with their head, whatever length it names. */
bool http_may_have_body(const struct http_message *message);

/* Steps through the headers of a complete head, starting from a zeroed `header`. */
bool http_next_header(const struct http_message *message, struct http_header *header);

/* The value of the first header of this name, or NULL. */
const char *http_find_header(const struct http_message *message, const char *name);

#endif
