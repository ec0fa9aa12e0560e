/* One request and its response, on a connection to a backend. */
#ifndef EXAMPLES_ROUND_TRIP_H
#define EXAMPLES_ROUND_TRIP_H

#include "../common/message.h"

/* One request, as all its attempts see it. */
struct request {
    struct buffer text;
    bool is_head;
    bool is_safe; /* its method changes nothing, so it may be sent twice */
    bool has_body;
};

/*
 * Sends the request while it reads the whole response, which may come before the backend has read
 * the body. Leaves the response's `keep_alive` set only if the connection is fit for another.
 */
struct round_trip {
    belay_stream *conn;
    const struct request *request;
    struct http_message *response;
    size_t sent; /* the sender's, until it is joined */
    belay_group sender;
};
BELAY_DECLARE(round_trip);

#endif
