/*
 * A key-value store that speaks the Redis protocol. This file has everything that waits; the plain
 * functions are in kv/.
 */
#include "common/server.h"
#include "kv/commands.h"
#include "kv/store.h"

#include <math.h>
#include <stdlib.h>

enum { BATCH_BYTES = 16 * 1024 };

/* Operation: sends the replies so far. */
#define send_replies(session) \
    belay_call(server_flush, .conn = (session)->conn, .output = &(session)->output)

/* BLPOP key... seconds */
struct blpop {
    struct session *session;
    redisReply *const *keys;
    size_t key_count;
    size_t watched;
    belay_case *cases; /* a receive for each key, then the client's hang-up, then the timeout */
    size_t chosen;
    int result;
    struct blob *job; /* from its leaving a list until the client has been sent it */
};

/* Zero seconds is for ever. Returns -1 if the word is no timeout. */
static int64_t parse_timeout_ns(const redisReply *word)
{
    char *end;
    double seconds = strtod(word->str, &end);

    if (word->len == 0 || end != word->str + word->len || !isfinite(seconds) || seconds < 0)
        return -1;
    return seconds > 0 ? BELAY_SEC(seconds) : BELAY_FOREVER;
}

static int begin_blpop(struct blpop *pop, int64_t timeout_ns)
{
    pop->cases = calloc(pop->key_count + 2, sizeof *pop->cases);
    if (!pop->cases)
        return -ENOMEM;
    for (; pop->watched < pop->key_count; pop->watched++) {
        belay_channel *list;
        int status = store_watch(pop->keys[pop->watched], &list);

        if (status < 0)
            return status;
        pop->cases[pop->watched] = belay_on_receive(list, &pop->job);
    }
    pop->cases[pop->key_count] = belay_on_hangup(pop->session->conn);
    pop->cases[pop->key_count + 1] = belay_on_timeout(timeout_ns);
    return 0;
}

static void end_blpop(struct blpop *pop)
{
    if (pop->job)
        store_put_back(pop->keys[pop->chosen], pop->job);
    while (pop->watched)
        store_unwatch(pop->keys[--pop->watched]);
    free(pop->cases);
}

static int check_present(belay_stream *conn)
{
    return socket_has(conn, POLLRDHUP) ? -ECONNRESET : 0;
}

BELAY_STATIC_TASK(blpop)
{
    BELAY_BEGIN;
    BELAY_AWAIT(send_replies(self->session));

    int64_t timeout_ns = parse_timeout_ns(self->keys[self->key_count]);
    if (timeout_ns < 0) {
        resp_add_error(&self->session->output, "the timeout is not a number of seconds from 0");
        BELAY_RETURN(0);
    }
    BELAY_DEFER(end_blpop(self));
    BELAY_CHECK(begin_blpop(self, timeout_ns));
    BELAY_CHECK(check_present(self->session->conn));

    /* Exactly one case takes effect. So a timeout, a hang-up or a cancel takes no job. */
    BELAY_AWAIT_INTO(self->chosen, belay_select_array(&self->result, self->cases,
                                                      self->key_count + 2, BELAY_SELECT_ORDERED));
    BELAY_CHECK(check_present(self->session->conn)); /* it may have left as the job came */
    BELAY_CHECK(self->result);
    if (!self->job) {
        buffer_add_text(&self->session->output, "*-1\r\n");
        BELAY_RETURN(0);
    }

    const redisReply *key = self->keys[self->chosen];
    resp_add_array(&self->session->output, 2);
    resp_add_string(&self->session->output, key->str, key->len);
    resp_add_string(&self->session->output, self->job->data, self->job->size);
    BELAY_AWAIT(send_replies(self->session));
    blob_release(self->job);
    self->job = NULL;
    BELAY_END;
}

/* Runs the commands in some bytes, and sends their replies together. Returns whether to go on. */
struct run_commands {
    struct session *session;
    const char *data;
    int size;
    int next;
};

BELAY_STATIC_TASK(run_commands)
{
    BELAY_BEGIN;
    while (self->size > 0 && self->next >= 0 && self->next != COMMAND_QUIT) {
        int taken = resp_parse(&self->session->parser, self->data, self->size);
        if (taken == -EPROTO) {
            resp_add_error(&self->session->output, self->session->parser.problem);
            self->next = COMMAND_QUIT;
            break;
        }
        if (taken < 0) {
            self->next = taken;
            break;
        }
        self->data += taken;
        self->size -= taken;

        const redisReply *command = self->session->parser.command;
        if (!command)
            break;
        self->next = command_run(self->session);
        if (self->next == COMMAND_BLPOP) {
            int status;
            BELAY_CATCH(status,
                        belay_call(blpop, .session = self->session, .keys = command->element + 1,
                                   .key_count = command->elements - 2));
            BELAY_CHECK(command_explain(self->session, status));
        }
        if (self->session->output.size >= BATCH_BYTES)
            BELAY_AWAIT(send_replies(self->session));
    }
    BELAY_AWAIT(send_replies(self->session)); /* those before a failure have taken effect */
    BELAY_CHECK(self->next);
    BELAY_RETURN(self->next != COMMAND_QUIT);
    BELAY_END;
}

/* Serves a client from its first bytes until no command is half read. Returns whether to go on. */
struct burst {
    struct session session;
    const char *data;
    int size;
};

BELAY_STATIC_TASK(burst)
{
    BELAY_BEGIN;
    BELAY_DEFER(resp_parser_free(&self->session.parser), buffer_free(&self->session.output));
    while (self->size) {
        bool open;
        BELAY_AWAIT_INTO(open, belay_call(run_commands, .session = &self->session,
                                          .data = self->data, .size = self->size));
        belay_stream_consume(self->session.conn, self->size);
        if (!open || !self->session.parser.pending)
            BELAY_RETURN(open);
        BELAY_AWAIT_INTO(self->size, belay_peek(self->session.conn, 1, &self->data));
    }
    BELAY_END;
}

/* Sends a subscriber its messages until it has something to say, or a drain ends the connection. */
struct forward_messages {
    struct subscriber *subscriber;
    struct blob *message;
    struct buffer output;
    int chosen;
    int result;
};

BELAY_STATIC_TASK(forward_messages)
{
    BELAY_BEGIN;
    BELAY_DEFER(buffer_free(&self->output));
    do {
        BELAY_CATCH(self->chosen,
                    belay_within(
                        server_draining(),
                        belay_select(&self->result, belay_on_readable(self->subscriber->conn),
                                     belay_on_receive(self->subscriber->mailbox, &self->message))));
        BELAY_CHECK(self->result);
        if (self->chosen == 0)
            break;
        if (self->chosen > 0)
            pubsub_collect(self->subscriber, self->message, &self->output);
        else
            pubsub_finish(self->subscriber, &self->output);
        BELAY_AWAIT(
            belay_call(server_flush, .conn = self->subscriber->conn, .output = &self->output));
        buffer_free(&self->output);
    } while (self->chosen > 0);
    BELAY_RETURN(self->chosen);
    BELAY_END;
}

/* All that an idle client needs. */
struct client {
    struct subscriber subscriber;
    const char *data;
};

BELAY_STATIC_TASK(client)
{
    BELAY_BEGIN;
    BELAY_DEFER(pubsub_leave(&self->subscriber));
    bool open;
    do {
        if (self->subscriber.count)
            BELAY_AWAIT(belay_call(forward_messages, .subscriber = &self->subscriber));

        int size;
        BELAY_CATCH(size, belay_within(server_draining(),
                                       belay_peek(self->subscriber.conn, 1, &self->data)));
        if (size < 0)
            BELAY_AWAIT_INTO(size, server_last_look(self->subscriber.conn, &self->data));
        if (size == 0)
            BELAY_RETURN(0);
        BELAY_AWAIT_INTO(open, belay_call(burst, .session.conn = self->subscriber.conn,
                                          .session.subscriber = &self->subscriber,
                                          .data = self->data, .size = size));
    } while (open && (self->subscriber.count || !server_is_draining()));
    BELAY_AWAIT(belay_call(server_linger, .conn = self->subscriber.conn));
    BELAY_END;
}

int main(int argc, char **argv)
{
    server_configure(argc, argv, "Keeps strings, job queues and topics for Redis clients.", 6379,
                     NULL);
    store_init();
    if (resp_init() < 0)
        options_refuse("%s", belay_strerror(-ENOMEM));
    return server_run(BELAY_TASK_TYPE(client));
}
