/* Scenes that send the pattern down a stream with each kind of write, to each kind of read. */
#include "tests/faults/scene.h"

#include <sys/mman.h>

enum kind { UNIX, PIPE, TCP };
enum write { WHOLE, PIECES, SOME, FROM_FILE, LARGE, WRITES };
enum read { PLAIN, EXACTLY, UNTIL, PEEK, SELECT, READABLE, REST };
enum { SMALL_BYTES = 300, LARGE_BYTES = 20000, SMALLEST_PIPE_BYTES = 4096 };

/* Each count belongs to the task at that end. */
static struct flow {
    enum kind kind;
    belay_stream *from, *to;
    size_t sent;
    size_t in_doubt; /* the size of a message whose write did not succeed */
    size_t received;
    int ending; /* of the last read */
} flow;

static int file_of(const char *data, size_t size)
{
    int fd = memfd_create("message", MFD_CLOEXEC);

    send_all(fd, data, size);
    return fd;
}

struct write_once {
    enum write how;
    size_t size;
    char *loan;
    struct iovec pieces[2];
    int file;
};

BELAY_STATIC_TASK(write_once)
{
    BELAY_BEGIN;
    self->size = self->how == LARGE ? LARGE_BYTES : SMALL_BYTES;
    self->loan = loan_take(self->size);
    BELAY_DEFER(loan_return(self->loan, self->size));
    pattern_fill(self->loan, self->size, flow.sent);
    if (self->how == SOME) {
        BELAY_AWAIT_INTO(self->pieces[0].iov_len,
                         belay_write_some(flow.from, self->loan, self->size));
        flow.sent += self->pieces[0].iov_len;
        BELAY_RETURN(0);
    }

    flow.in_doubt = self->size;
    if (self->how == PIECES) {
        self->pieces[0] = (struct iovec){self->loan, 1};
        self->pieces[1] = (struct iovec){self->loan + 1, self->size - 1};
        BELAY_AWAIT(belay_writev(flow.from, self->pieces, 2));
    } else if (self->how == FROM_FILE) {
        self->file = file_of(self->loan, self->size);
        BELAY_DEFER(close(self->file));
        BELAY_AWAIT(belay_send_file(flow.from, self->file, 0, self->size));
    } else {
        BELAY_AWAIT(belay_write(flow.from, self->loan, self->size));
    }
    flow.in_doubt = 0;
    flow.sent += self->size;
    BELAY_END;
}

struct write_all {
    enum write how;
};

BELAY_STATIC_TASK(write_all)
{
    BELAY_BEGIN;
    for (; self->how < WRITES; self->how++) {
        BELAY_AWAIT(belay_sleep(MOMENT_NS));
        BELAY_AWAIT(belay_call(write_once, .how = self->how));
    }
    if (flow.kind == PIPE)
        belay_stream_abort(flow.from);
    else
        BELAY_AWAIT(belay_stream_shutdown(flow.from));
    BELAY_END;
}

/* Gives how many bytes it consumed. */
struct read_once {
    enum read how;
    size_t size;
    char *loan;
    const char *data;
    char delimiter[2];
    int count;
};

BELAY_STATIC_TASK(read_once)
{
    BELAY_BEGIN;
    self->size = self->how == REST ? LARGE_BYTES / 4 : SMALL_BYTES;
    self->data = self->loan = loan_take(self->size);
    BELAY_DEFER(loan_return(self->loan, self->size));
    switch (self->how) {
    case EXACTLY:
        BELAY_AWAIT_INTO(self->count, belay_read_exactly(flow.to, self->loan, self->size));
        break;
    case UNTIL:
        pattern_fill(self->delimiter, 1, flow.received + self->size - 1);
        BELAY_AWAIT_INTO(self->count,
                         belay_read_until(flow.to, self->loan, self->size, self->delimiter));
        break;
    case READABLE:
        BELAY_AWAIT(
            belay_select(&self->count, belay_on_readable(flow.to), belay_on_hangup(flow.to)));
        BELAY_CHECK(self->count);
        /* fall through */
    case PEEK:
        BELAY_AWAIT_INTO(self->count, belay_peek(flow.to, self->size, &self->data));
        break;
    case SELECT:
        BELAY_AWAIT(belay_select(&self->count, belay_on_read(flow.to, self->loan, self->size)));
        BELAY_CHECK(self->count);
        break;
    default:
        BELAY_AWAIT_INTO(self->count, belay_read(flow.to, self->loan, self->size));
    }
    pattern_expect(self->data, self->count, flow.received);
    flow.received += self->count;
    if (self->data != self->loan)
        belay_stream_consume(flow.to, self->count);
    BELAY_RETURN(self->count);
    BELAY_END;
}

/* What a torn message does to it is for the audit to judge. */
struct read_all {
    enum read how;
    int status;
};

BELAY_STATIC_TASK(read_all)
{
    BELAY_BEGIN;
    do {
        BELAY_CATCH(flow.ending, belay_call(read_once, .how = self->how));
        self->how += self->how < REST;
    } while (flow.ending > 0);
    if (flow.ending != -ECONNRESET && flow.ending != -ENODATA)
        BELAY_CHECK(flow.ending);
    BELAY_AWAIT(belay_wait_hangup(flow.to));
    BELAY_CATCH(self->status, belay_while_connected(flow.to, belay_sleep(TEST_HOUR)));
    if (self->status != -ECONNRESET)
        BELAY_CHECK(self->status);
    BELAY_END;
}

/* Reads what is left, in another runtime. */
static void audit_flow(int status)
{
    belay_stream_close(flow.from);
    if (status < 0 && flow.to)
        belay_run(test_config(1), read_all, .how = REST);
    belay_stream_close(flow.to);

    if (flow.ending == -ECONNRESET)
        EXPECT_GT(flow.in_doubt, 0);
    else if (flow.ending < 0) /* received bytes found no memory, and the stream says so for good */
        EXPECT_EQ(flow.ending, -ENOMEM);
    else if (flow.kind == TCP || !flow.in_doubt)
        EXPECT_EQ(flow.received, flow.sent);
    else
        EXPECT(flow.received >= flow.sent && flow.received < flow.sent + flow.in_doubt);
    EXPECT(status < 0 || flow.received > LARGE_BYTES);
    flow = (struct flow){0};
}

struct connect_over_tcp {
    belay_listener *listener;
};

BELAY_STATIC_TASK(connect_over_tcp)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_listen(&self->listener, "127.0.0.1", 0));
    BELAY_DEFER(belay_listener_close(self->listener));
    BELAY_AWAIT(belay_connect_to(&flow.from, belay_listener_address(self->listener)));
    BELAY_AWAIT(belay_accept(self->listener, &flow.to));
    BELAY_END;
}

struct transfer {
    enum kind kind;
    belay_group group;
};

BELAY_STATIC_TASK(transfer)
{
    BELAY_BEGIN;
    flow.kind = self->kind;
    if (self->kind == TCP) {
        BELAY_AWAIT(belay_call(connect_over_tcp));
    } else if (self->kind == PIPE) {
        BELAY_CHECK(belay_pipe(&flow.to, &flow.from));
        EXPECT_GT(fcntl(belay_stream_fd(flow.to), F_SETPIPE_SZ, SMALLEST_PIPE_BYTES), 0);
    } else {
        BELAY_CHECK(belay_stream_pair(&flow.from, &flow.to));
        BELAY_CHECK(belay_stream_set_option(flow.from, SOL_SOCKET, SO_SNDBUF, 1));
    }
    BELAY_CHECK(belay_spawn(&self->group, write_all));
    BELAY_CHECK(belay_spawn(&self->group, read_all));
    BELAY_END;
}

SCENE_CALLING(unix_stream, audit_flow, transfer, .kind = UNIX)
SCENE_CALLING(pipe_stream, audit_flow, transfer, .kind = PIPE)
SCENE_CALLING(tcp_stream, audit_flow, transfer, .kind = TCP)
