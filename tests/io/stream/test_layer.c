/*
 * A stream with a layer on it is an ordinary stream. The layer here stands in for TLS: each record
 * is a two-byte length and then scrambled bytes, and an empty record marks a clean end.
 */
#include "io/stream/layer.h"
#include "tests/support/sockets.h"

#include <sys/mman.h>

enum { HEADER = 2, LONGEST = BELAY__LAYER_BYTES, LARGE = 1024 * 1024 };

static void scramble(char *to, const char *from, size_t size)
{
    for (size_t i = 0; i < size; i++)
        to[i] = (char)(from[i] ^ 0x5a);
}

/* Returns the record's size. */
static size_t seal(char *record, const void *data, size_t size)
{
    memcpy(record, &(uint16_t){(uint16_t)size}, HEADER);
    scramble(record + HEADER, data, size);
    return HEADER + size;
}

static size_t length_of(const char *record)
{
    uint16_t length;

    memcpy(&length, record, HEADER);
    return length;
}

struct records {
    struct belay__layer layer;
    size_t have, given; /* of the record that is being read */
    char record[HEADER + LONGEST];
};

static atomic_int live_layers;

/* Like TLS, it gives nothing of a record until it has all of it. */
static int decode(struct belay__layer *layer, void *buffer, size_t size)
{
    struct records *in = BELAY_CONTAINER_OF(layer, struct records, layer);

    for (size_t whole;
         in->have < (whole = HEADER + (in->have < HEADER ? 0 : length_of(in->record)));) {
        int count = belay__layer_pull(layer, in->record + in->have, whole - in->have);

        if (count <= 0)
            return count ?: -EPROTO;
        in->have += (size_t)count;
    }
    size = MIN(size, length_of(in->record) - in->given);
    scramble(buffer, in->record + HEADER + in->given, size);
    in->given += size;
    if (size && in->given == length_of(in->record))
        in->have = in->given = 0;
    return (int)size;
}

static int encode(struct belay__layer *layer, const void *data, size_t size)
{
    char record[HEADER + LONGEST];

    EXPECT_LE(size, LONGEST);
    return belay__layer_push(layer, record, seal(record, data, size));
}

static int end(struct belay__layer *layer)
{
    return encode(layer, "", 0);
}

static void free_records(struct belay__layer *layer)
{
    free(layer);
    live_layers--;
}

static struct belay__layer *records_new(void)
{
    struct records *records = calloc(1, sizeof *records);

    live_layers++;
    records->layer =
        (struct belay__layer){.decode = decode, .encode = encode, .end = end, .free = free_records};
    return &records->layer;
}

#define add_layer(stream, layer) belay__layer_add_op(BELAY_AWAITING, stream, layer)

static void send_record(int fd, const char *text)
{
    char record[64];

    send_all(fd, record, seal(record, text, strlen(text)));
}

static size_t output_size(belay_stream *stream)
{
    belay__descriptor_lock(&stream->descriptor);
    size_t size = belay__chunks_size(&stream->output);
    belay__descriptor_unlock(&stream->descriptor);
    return size;
}

/* The far end: a thread that expects records of the pattern, until the connection ends. */
struct peer {
    int fd;
    pthread_t thread;
    atomic_size_t size;
    int ends; /* the empty records that it got */
    int error;
    atomic_bool done;
};

static bool receive_all(struct peer *peer, char *buffer, size_t size)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = recv(peer->fd, buffer + done, size - done, 0);

        if (count <= 0) {
            peer->error = count < 0 ? errno : 0;
            return false;
        }
        done += (size_t)count;
    }
    return true;
}

static void *run_peer(void *argument)
{
    struct peer *peer = argument;
    char header[HEADER], body[LONGEST];

    while (receive_all(peer, header, HEADER) && receive_all(peer, body, length_of(header))) {
        EXPECT_EQ(peer->ends, 0);
        scramble(body, body, length_of(header));
        pattern_expect(body, length_of(header), peer->size);
        peer->size += length_of(header);
        peer->ends += length_of(header) == 0;
    }
    peer->done = true;
    return NULL;
}

struct scene {
    struct link link;
    bool tcp;
    struct peer peer;
    char *pattern;
    size_t written; /* by writes that succeeded */
    char text[16];
    const char *view;
    struct iovec pieces[3];
    int status, result, file;
};

static struct scene scene;

#define STREAM scene.link.stream
#define PEER scene.link.peer

static void start_peer(void)
{
    scene.peer.fd = PEER;
    scene.peer.thread = test_start_thread(run_peer, &scene.peer);
}

static void close_stream(void)
{
    belay_stream_close(STREAM);
    STREAM = NULL;
}

static void expect_clean_end(void)
{
    test_join_thread(scene.peer.thread);
    EXPECT_EQ(scene.peer.size, scene.written);
    EXPECT_EQ(scene.peer.ends, 1);
    EXPECT_EQ(scene.peer.error, 0);
}

/* Runs a task over TCP and then over a Unix socket. */
#define TEST_SCENE(name)                                                                \
    struct name {                                                                       \
        belay_group group;                                                              \
        int i;                                                                          \
    };                                                                                  \
    BELAY_DECLARE_STATIC(name);                                                         \
    TEST_ON_WORKERS(name)                                                               \
    {                                                                                   \
        for (int tcp = 1; tcp >= 0; tcp--) {                                            \
            scene = (struct scene){tcp ? link_over_tcp() : link_over_unix(), tcp,       \
                                   .pattern = pattern_new(LARGE)};                      \
            EXPECT_EQ(belay_stream_set_option(STREAM, SOL_SOCKET, SO_SNDBUF, 4096), 0); \
            TEST_RUN(name);                                                             \
            link_close(&scene.link);                                                    \
            free(scene.pattern);                                                        \
            EXPECT_EQ(live_layers, 0);                                                  \
            EXPECT_STR_EQ(test_complaints(), "");                                       \
        }                                                                               \
    }                                                                                   \
    BELAY_STATIC_TASK(name)

TEST_SCENE(every_kind_of_read_sees_the_decoded_bytes)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(add_layer(STREAM, records_new()), 0);
    send_record(PEER, "one\r");
    send_record(PEER, "\ntwo");
    send_record(PEER, "three");
    send_record(PEER, "");
    EXPECT_AWAIT(belay_read(STREAM, scene.text, 1), 1);
    EXPECT_AWAIT(belay_read_until(STREAM, scene.text + 1, 15, "\r\n"), 4);
    EXPECT_AWAIT(belay_read_exactly(STREAM, scene.text + 5, 4), 4);
    EXPECT_STR_EQ(scene.text, "one\r\ntwot");
    EXPECT_AWAIT(belay_peek(STREAM, 4, &scene.view), 4);
    EXPECT_EQ(memcmp(scene.view, "hree", 4), 0);
    EXPECT_EQ(belay_stream_consume(STREAM, 4), 0);
    EXPECT_AWAIT(belay_read(STREAM, scene.text, 1), 0);
    BELAY_END;
}

struct speak_later {
    const char *text;
};

BELAY_STATIC_TASK(speak_later)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_sleep(BELAY_MS(1)));
    send_record(PEER, self->text);
    BELAY_END;
}

TEST_SCENE(a_select_waits_for_a_record_and_finds_the_rest_of_it)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(add_layer(STREAM, records_new()), 0);
    BELAY_CHECK(belay_group_open(&self->group));
    BELAY_CHECK(belay_spawn(&self->group, speak_later, .text = "abcd"));
    for (self->i = 0; self->i < 4; self->i += 2) {
        EXPECT_AWAIT(belay_select(&scene.result, belay_on_hangup(STREAM),
                                  belay_on_read(STREAM, scene.text + self->i, 2)),
                     1);
        EXPECT_EQ(scene.result, 2);
    }
    EXPECT_STR_EQ(scene.text, "abcd");
    link_close_peer(&scene.link);
    EXPECT_AWAIT(belay_wait_hangup(STREAM), 0);
    /* The empty record never came. */
    EXPECT_AWAIT(belay_select(&scene.result, belay_on_readable(STREAM)), 0);
    EXPECT_EQ(scene.result, -EPROTO);
    BELAY_END;
}

TEST_SCENE(a_read_that_is_cancelled_inside_a_record_loses_nothing)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(add_layer(STREAM, records_new()), 0);
    seal(scene.pattern, "whole", 5);
    for (self->i = 0; self->i < HEADER + 5; self->i++) {
        EXPECT_AWAIT(belay_timeout(BELAY_US(200), belay_read(STREAM, scene.text, 15)), -ETIMEDOUT);
        send_all(PEER, scene.pattern + self->i, 1);
    }
    EXPECT_AWAIT(belay_read(STREAM, scene.text, 15), 5);
    EXPECT_STR_EQ(scene.text, "whole");
    BELAY_END;
}

TEST_SCENE(a_layer_gets_what_was_read_ahead_of_it)
{
    BELAY_BEGIN;
    /* Enough exchanges for a multishot receive, which must not outlast the change. */
    BELAY_CHECK(belay_group_open(&self->group));
    for (self->i = 0; self->i < 4; self->i++) {
        BELAY_CHECK(belay_spawn(&self->group, speak_later, .text = "x"));
        EXPECT_AWAIT(belay_read_exactly(STREAM, scene.pattern, HEADER + 1), HEADER + 1);
    }
    send_record(PEER, "early ");
    EXPECT_AWAIT(belay_peek(STREAM, HEADER + 6, &scene.view), HEADER + 6);
    EXPECT_AWAIT(add_layer(STREAM, records_new()), 0);
    send_record(PEER, "late");
    EXPECT_AWAIT(belay_read_exactly(STREAM, scene.text, 10), 10);
    EXPECT_STR_EQ(scene.text, "early late");
    EXPECT_AWAIT(belay_stream_detach(STREAM), -EBUSY);
    BELAY_END;
}

TEST_SCENE(every_kind_of_write_is_encoded_in_order)
{
    BELAY_BEGIN;
    scene.file = memfd_create("pattern", 0);
    BELAY_DEFER(close(scene.file));
    send_all(scene.file, scene.pattern, LARGE);
    scene.pieces[0] = (struct iovec){scene.pattern + 40000, 7};
    scene.pieces[2] = (struct iovec){scene.pattern + 40007, 49993};
    EXPECT_AWAIT(add_layer(STREAM, records_new()), 0);
    start_peer();

    EXPECT_AWAIT(belay_write_some(STREAM, scene.pattern, 10), 10);
    EXPECT_AWAIT(belay_write(STREAM, scene.pattern + 10, 39990), 0);
    EXPECT_AWAIT(belay_writev(STREAM, scene.pieces, 3), 0);
    EXPECT_AWAIT(belay_send_file(STREAM, scene.file, 90000, 40000), 0);
    scene.written = 130000;
    EXPECT_AWAIT(belay_stream_shutdown(STREAM), 0);
    EXPECT_AWAIT(belay_write(STREAM, "x", 1), -EPIPE);
    AWAIT_UNTIL(scene.peer.done);
    expect_clean_end();
    EXPECT(!STREAM->output.last);

    send_record(PEER, "reply");
    EXPECT_AWAIT(belay_read(STREAM, scene.text, 15), 5);
    BELAY_END;
}

/* Writes until a write has succeeded and yet left bytes in the output buffer for good. */
struct fill_output {
    int status;
};

BELAY_STATIC_TASK(fill_output)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(add_layer(STREAM, records_new()), 0);
    for (;;) {
        BELAY_CATCH(
            self->status,
            belay_timeout(BELAY_MS(60),
                          belay_write_some(STREAM, scene.pattern + scene.written, LONGEST)));
        if (self->status < 0)
            break;
        scene.written += (size_t)self->status;
    }
    EXPECT_EQ(self->status, -ETIMEDOUT);
    EXPECT_GT(output_size(STREAM), 0);
    BELAY_END;
}

TEST_SCENE(buffered_output_leaves_with_no_task_waiting)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(fill_output));
    start_peer();
    AWAIT_UNTIL(scene.peer.size == scene.written);
    close_stream();
    AWAIT_UNTIL(scene.peer.done);
    expect_clean_end();
    BELAY_END;
}

/* A rescue does this, and so does an overflow of the completion queue. Returns the polls' count. */
static int cancel_polls(void)
{
    belay__descriptor_lock(&STREAM->descriptor);
    int count = STREAM->descriptor.in_flight;
    belay__descriptor_cancel(&STREAM->descriptor);
    belay__descriptor_unlock(&STREAM->descriptor);
    return count;
}

TEST_SCENE(buffered_output_leaves_after_its_poll_has_ended)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(fill_output));
    EXPECT_GT(cancel_polls(), 0);
    BELAY_AWAIT(belay_sleep(BELAY_MS(1)));
    start_peer();
    AWAIT_UNTIL(scene.peer.size == scene.written);
    close_stream();
    AWAIT_UNTIL(scene.peer.done);
    expect_clean_end();
    BELAY_END;
}

struct shut_down {
    int status;
};

BELAY_STATIC_TASK(shut_down)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_stream_shutdown(STREAM), 0);
    AWAIT_UNTIL(scene.peer.done);
    BELAY_END;
}

/* A driver that is closing must not take the poll again. */
TEST_ON_WORKERS(buffered_output_outlasts_its_runtime)
{
    scene = (struct scene){link_over_unix(), .pattern = pattern_new(LARGE)};
    EXPECT_EQ(belay_stream_set_option(STREAM, SOL_SOCKET, SO_SNDBUF, 4096), 0);
    TEST_RUN(fill_output);
    start_peer();
    TEST_RUN(shut_down);
    expect_clean_end();
    link_close(&scene.link);
    free(scene.pattern);
}

TEST_SCENE(buffered_output_goes_before_a_shutdown)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(fill_output));
    EXPECT_AWAIT(belay_stream_shutdown(STREAM), 0);
    start_peer();
    AWAIT_UNTIL(scene.peer.done);
    expect_clean_end();
    BELAY_END;
}

TEST_SCENE(buffered_output_goes_before_a_close)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(fill_output));
    close_stream();
    AWAIT_UNTIL(live_layers == 0);
    start_peer();
    AWAIT_UNTIL(scene.peer.done);
    expect_clean_end();
    BELAY_END;
}

TEST_SCENE(buffered_output_that_cannot_arrive_is_reported)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(fill_output));
    close_stream();
    AWAIT_UNTIL(live_layers == 0);
    link_close_peer(&scene.link);
    AWAIT_UNTIL(test_reports(BELAY_REPORT_ERROR) == 1);
    EXPECT_CONTAINS(test_complaints(), "may not arrive");
    test_forget_reports();
    BELAY_END;
}

TEST_SCENE(an_end_that_finds_the_peer_gone_is_no_loss)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(add_layer(STREAM, records_new()), 0);
    link_close_peer(&scene.link);
    close_stream();
    BELAY_END;
}

static void expect_no_clean_end(size_t size)
{
    test_join_thread(scene.peer.thread);
    EXPECT_GE(scene.peer.size, size);
    EXPECT_EQ(scene.peer.ends, 0);
    EXPECT_EQ(scene.peer.error, scene.tcp ? ECONNRESET : 0);
}

TEST_SCENE(a_torn_message_has_no_clean_end_and_earlier_ones_arrive)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(add_layer(STREAM, records_new()), 0);
    EXPECT_AWAIT(belay_write(STREAM, scene.pattern, 100), 0);
    EXPECT_AWAIT(belay_timeout(BELAY_MS(50), belay_write(STREAM, scene.pattern + 100, LARGE - 100)),
                 -ETIMEDOUT);
    close_stream();
    start_peer();
    AWAIT_UNTIL(scene.peer.done);
    expect_no_clean_end(100);
    BELAY_END;
}

TEST_SCENE(a_missing_message_has_no_clean_end)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(add_layer(STREAM, records_new()), 0);
    EXPECT_AWAIT(belay_write(STREAM, scene.pattern, 100), 0);
    EXPECT_AWAIT(belay_timeout(0, belay_write(STREAM, scene.pattern + 100, LARGE - 100)),
                 -ETIMEDOUT);
    close_stream();
    start_peer();
    AWAIT_UNTIL(scene.peer.done);
    expect_no_clean_end(100);
    BELAY_END;
}

struct refusals {
    belay_stream *reader, *writer;
    struct belay__layer *layer;
};

BELAY_STATIC_TASK(refusals)
{
    BELAY_BEGIN;
    self->layer = records_new();
    BELAY_CHECK(belay_pipe(&self->reader, &self->writer));
    EXPECT_AWAIT(add_layer(self->reader, self->layer), -EPROTOTYPE);
    belay_stream_close(self->reader);
    belay_stream_close(self->writer);
    BELAY_CHECK(belay_stream_pair(&self->reader, &self->writer));
    EXPECT_AWAIT(add_layer(self->reader, self->layer), 0);
    EXPECT_AWAIT(add_layer(self->reader, self->layer), -EPROTOTYPE);
    belay_stream_close(self->reader);
    belay_stream_close(self->writer);
    BELAY_END;
}

TEST(only_a_plain_socket_takes_a_layer)
{
    EXPECT_EQ(belay_run(test_config(1), refusals), 0);
    EXPECT_EQ(live_layers, 0);
}

/* Two layered streams, with several writers on one and a reader on the other. */
enum { WRITERS = 3, MESSAGE = 20000 };

struct write_message {
    belay_stream *stream;
    const char *message;
};

BELAY_STATIC_TASK(write_message)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_write(self->stream, self->message, MESSAGE), 0);
    BELAY_END;
}

struct converse {
    const char *message;
    belay_stream *near, *far;
    belay_group writers;
    const char *view;
    int i;
};

BELAY_STATIC_TASK(converse)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_stream_pair(&self->near, &self->far));
    BELAY_DEFER(belay_stream_close(self->near); belay_stream_close(self->far));
    EXPECT_EQ(belay_stream_set_option(self->near, SOL_SOCKET, SO_SNDBUF, 4096), 0);
    EXPECT_AWAIT(add_layer(self->near, records_new()), 0);
    EXPECT_AWAIT(add_layer(self->far, records_new()), 0);
    BELAY_CHECK(belay_group_open(&self->writers));
    for (self->i = 0; self->i < WRITERS; self->i++)
        BELAY_CHECK(belay_spawn(&self->writers, write_message, .stream = self->near,
                                .message = self->message));
    for (self->i = 0; self->i < WRITERS; self->i++) {
        BELAY_AWAIT(belay_peek(self->far, MESSAGE, &self->view));
        pattern_expect(self->view, MESSAGE, 0);
        EXPECT_EQ(belay_stream_consume(self->far, MESSAGE), 0);
    }
    BELAY_AWAIT(belay_join(&self->writers));
    BELAY_END;
}

TEST_ON_WORKERS(messages_of_several_writers_do_not_interleave)
{
    char *message = pattern_new(MESSAGE);

    TEST_RUN(converse, .message = message);
    free(message);
}

TEST(a_layer_works_over_the_short_transfers_of_a_simulation)
{
    char *message = pattern_new(MESSAGE);

    for (belay_simulation simulation = {.seed = 1}; simulation.seed <= 20; simulation.seed++)
        EXPECT_EQ(belay_simulate(&simulation, converse, .message = message), 0);
    free(message);
}
