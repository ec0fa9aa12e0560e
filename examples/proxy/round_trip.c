#include "round_trip.h"

struct send_request {
    struct round_trip *trip;
};

/* It has no error to give: a backend that stops reading may have answered, and the reader tells. */
BELAY_STATIC_TASK(send_request)
{
    BELAY_BEGIN;
    while (self->trip->sent < self->trip->request->text.size) {
        /* Unlike belay_write(), this leaves the stream readable when it is cancelled. */
        int size;
        BELAY_CATCH(size, belay_write_some(self->trip->conn,
                                           self->trip->request->text.data + self->trip->sent,
                                           self->trip->request->text.size - self->trip->sent));
        if (size < 0)
            break;
        self->trip->sent += (size_t)size;
    }
    BELAY_END;
}

struct read_response {
    belay_stream *conn;
    struct http_message *response;
    bool answers_head;
    const char *data;
};

BELAY_STATIC_TASK(read_response)
{
    BELAY_BEGIN;
    do {
        http_message_begin(self->response, HTTP_RESPONSE);
        self->response->answers_head = self->answers_head;
        while (self->response->progress != HTTP_COMPLETE) {
            int size;
            BELAY_AWAIT_INTO(size, belay_peek(self->conn, 1, &self->data));
            BELAY_CHECK(http_message_parse(self->response, self->conn, self->data, size));
        }
        if (self->response->parser.status_code == 101)
            BELAY_RETURN(-EBADMSG);
    } while (self->response->parser.status_code < 200); /* skips interim responses */
    BELAY_END;
}

/* Half a request must not end cleanly, nor have another follow it. */
static void abort_if_unsent(struct round_trip *trip)
{
    if (trip->sent == trip->request->text.size)
        return;
    trip->response->keep_alive = false;
    belay_stream_abort(trip->conn);
}

BELAY_TASK(round_trip)
{
    BELAY_BEGIN;
    BELAY_DEFER(abort_if_unsent(self));
    BELAY_CHECK(belay_group_open(&self->sender, .serial = true));
    BELAY_CHECK(belay_spawn(&self->sender, send_request, .trip = self));
    BELAY_AWAIT(belay_call(read_response, .conn = self->conn, .response = self->response,
                           .answers_head = self->request->is_head));

    /* After a success the backend may still be reading. After anything else it wants no more. */
    if (self->response->parser.status_code >= 300 && self->request->has_body) {
        belay_group_cancel(&self->sender);
        self->response->keep_alive = false; /* even a body that was all sent may lie unread */
    }
    BELAY_AWAIT(belay_join(&self->sender));
    BELAY_END;
}
