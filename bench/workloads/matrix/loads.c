/*
 * The rows of the matrix. Each load counts a step for the work that it is named after, and none for
 * its preparations, so that the count shows whether that work met the samples.
 */
#include "bench/workloads/matrix/matrix.h"
#include "bench/workloads/victims.h"

#include <stdlib.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { BULK_BYTES = 1 << 20, CHEAP_TURNS = 1000, COSTLY_TURNS = 20, STORM_TASKS = 1000 };

static void count_step(struct wave *wave)
{
    unsigned counter = (unsigned)belay_worker_index() % WORK_COUNTERS;

    atomic_fetch_add_explicit(&wave->work[counter].count, 1, memory_order_relaxed);
}

int64_t wave_work(struct wave *wave)
{
    int64_t sum = wave->neighbour ? neighbour_work(wave->neighbour) : 0;

    for (int i = 0; i < WORK_COUNTERS; i++)
        sum += atomic_load_explicit(&wave->work[i].count, memory_order_relaxed);
    return sum;
}

static void compute(struct wave *wave)
{
    spin_for(wave->load->turn_ns);
    count_step(wave);
}

/* Steady loads. */

struct yielder {
    struct wave *wave;
    bool uncounted;
};

BELAY_STATIC_TASK(yielder)
{
    BELAY_BEGIN;
    for (;;) {
        spin_for(self->wave->load->turn_ns);
        if (!self->uncounted)
            count_step(self->wave);
        BELAY_AWAIT(belay_yield());
    }
    BELAY_END;
}

struct socket_user {
    struct wave *wave;
    belay_stream *in, *out;
    char byte;
};

BELAY_STATIC_TASK(socket_user)
{
    BELAY_BEGIN;
    socket_pair_open(&self->in, &self->out);
    BELAY_DEFER(belay_stream_close(self->in), belay_stream_close(self->out));
    for (;;) {
        BELAY_AWAIT(belay_write(self->out, &self->byte, 1));
        BELAY_AWAIT(belay_read(self->in, &self->byte, 1));
        compute(self->wave);
    }
    BELAY_END;
}

struct timer_user {
    struct wave *wave;
    belay_event never;
    int status;
};

BELAY_STATIC_TASK(timer_user)
{
    BELAY_BEGIN;
    for (;;) {
        BELAY_CATCH(self->status, belay_timeout(BELAY_MS(1), belay_event_wait(&self->never)));
        compute(self->wave);
    }
    BELAY_END;
}

struct burster {
    struct wave *wave;
    int turn;
};

BELAY_STATIC_TASK(burster)
{
    BELAY_BEGIN;
    for (;; self->turn = (self->turn + 1) % (CHEAP_TURNS + COSTLY_TURNS)) {
        if (self->turn >= CHEAP_TURNS)
            compute(self->wave);
        BELAY_AWAIT(belay_yield());
    }
    BELAY_END;
}

static int64_t thread_cpu_ns(void)
{
    struct timespec time;

    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return time.tv_sec * BELAY_SEC(1) + time.tv_nsec;
}

/* By CPU time, since the pool has more threads than there are CPUs. */
static int compute_in_pool(void *wave)
{
    for (int64_t end_ns = thread_cpu_ns() + BELAY_MS(1); thread_cpu_ns() < end_ns;)
        spin_for(BELAY_US(10));
    count_step(wave);
    return 0;
}

struct pool_user {
    struct wave *wave;
};

BELAY_STATIC_TASK(pool_user)
{
    BELAY_BEGIN;
    for (;;) {
        spin_for(self->wave->load->turn_ns);
        BELAY_AWAIT(belay_blocking(compute_in_pool, self->wave));
    }
    BELAY_END;
}

struct one_step {
    struct wave *wave;
};

BELAY_STATIC_TASK(one_step)
{
    BELAY_BEGIN;
    count_step(self->wave);
    BELAY_END;
}

struct spawner {
    struct wave *wave;
    belay_group children;
};

BELAY_STATIC_TASK(spawner)
{
    BELAY_BEGIN;
    for (;;) {
        for (int i = 0; i < STORM_TASKS; i++)
            must(belay_spawn(&self->children, one_step, .wave = self->wave), "spawn");
        BELAY_AWAIT(belay_join(&self->children));
    }
    BELAY_END;
}

static char bulk_message[BULK_BYTES];

struct bulk_sender {
    belay_stream *stream;
};

BELAY_STATIC_TASK(bulk_sender)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_write(self->stream, bulk_message, sizeof bulk_message));
    BELAY_END;
}

struct bulk_transfer {
    struct connection *connection;
    char *message;
    belay_group sender;
};

BELAY_STATIC_TASK(bulk_transfer)
{
    BELAY_BEGIN;
    must(belay_spawn(&self->sender, bulk_sender, .stream = self->connection->far), "spawn");
    BELAY_AWAIT(belay_read_exactly(self->connection->near, self->message, BULK_BYTES));
    BELAY_END;
}

struct bulk_user {
    struct wave *wave;
    struct connection *connection;
    char *message;
};

/* It ends between messages, since one that is cut short is reported as a loss. */
BELAY_STATIC_TASK(bulk_user)
{
    BELAY_BEGIN;
    self->connection = connections_open(1);
    self->message = allocated(malloc(BULK_BYTES));
    BELAY_DEFER(connections_close(self->connection, 1), free(self->message));
    for (;;) {
        BELAY_CHECKPOINT;
        BELAY_AWAIT(belay_shield(
            belay_call(bulk_transfer, .connection = self->connection, .message = self->message)));
        count_step(self->wave);
    }
    BELAY_END;
}

/* Loads in episodes: a crowd gathers and parks, something happens to all of it, and so on. */

struct episode {
    struct wave *wave;
    belay_group crowd;
    belay_event event;
    struct open_port listener;
    int64_t index;
    int64_t turn_began_ns;
};

/* Whether a loop over the crowd should yield, so that its own turns are no longer than the load's.
 */
static bool turn_is_up(struct episode *episode)
{
    return belay_now() - episode->turn_began_ns > episode->wave->load->turn_ns;
}

/* Calls `step` until it has dealt with the whole crowd, `stride` members at a time. */
struct for_crowd {
    struct episode *episode;
    void (*step)(struct episode *episode);
    int stride;
};

BELAY_STATIC_TASK(for_crowd)
{
    BELAY_BEGIN;
    for (self->episode->index = 0; self->episode->index < self->episode->wave->size;) {
        BELAY_AWAIT(belay_yield());
        self->episode->turn_began_ns = belay_now();
        do {
            self->step(self->episode);
            self->episode->index += self->stride;
        } while (self->episode->index < self->episode->wave->size && !turn_is_up(self->episode));
    }
    BELAY_END;
}

/* Waits inside a timeout for the episode's event, or for a byte if it has a stream. */
struct member {
    struct episode *episode;
    belay_stream *stream;
    int status;
    char byte;
};

BELAY_STATIC_TASK(member)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_stream_close(self->stream), count_step(self->episode->wave));
    note_start();
    if (self->stream)
        BELAY_CATCH(self->status, belay_timeout(HOUR_NS, belay_read(self->stream, &self->byte, 1)));
    else
        BELAY_AWAIT(belay_timeout(HOUR_NS, belay_event_wait(&self->episode->event)));
    BELAY_END;
}

static void add_member(struct episode *episode, belay_stream *stream)
{
    expect_starts(1);
    must(belay_spawn(&episode->crowd, member, .episode = episode, .stream = stream), "spawn");
}

static void add_waiter(struct episode *episode)
{
    add_member(episode, NULL);
}

/* One end resets, or every episode would leave thousands of ports in TIME_WAIT. */
static void add_connection(struct episode *episode)
{
    struct connection connection = connection_open(&episode->listener);

    if (setsockopt(belay_stream_fd(connection.far), SOL_SOCKET, SO_LINGER, &(struct linger){1, 0},
                   sizeof(struct linger)) != 0)
        die("cannot set SO_LINGER: %m");
    add_member(episode, connection.near);
    add_member(episode, connection.far);
}

struct mass_cancel {
    struct episode episode;
};

BELAY_STATIC_TASK(mass_cancel)
{
    BELAY_BEGIN;
    for (;;) {
        BELAY_CHECK(belay_group_open(&self->episode.crowd));
        BELAY_AWAIT(
            belay_call(for_crowd, .episode = &self->episode, .step = add_waiter, .stride = 1));
        BELAY_AWAIT(belay_call(until_parked));
        belay_group_cancel(&self->episode.crowd);
        BELAY_AWAIT(belay_join(&self->episode.crowd));
    }
    BELAY_END;
}

struct broadcast {
    struct episode episode;
};

BELAY_STATIC_TASK(broadcast)
{
    BELAY_BEGIN;
    for (;;) {
        BELAY_CHECK(belay_group_open(&self->episode.crowd));
        BELAY_AWAIT(
            belay_call(for_crowd, .episode = &self->episode, .step = add_waiter, .stride = 1));
        BELAY_AWAIT(belay_call(until_parked));
        belay_event_set(&self->episode.event);
        BELAY_AWAIT(belay_join(&self->episode.crowd));
        belay_event_clear(&self->episode.event);
    }
    BELAY_END;
}

struct drain {
    struct episode episode;
};

BELAY_STATIC_TASK(drain)
{
    BELAY_BEGIN;
    self->episode.listener = port_open();
    BELAY_DEFER(close(self->episode.listener.fd));
    for (;;) {
        BELAY_CHECK(belay_group_open(&self->episode.crowd));
        BELAY_AWAIT(
            belay_call(for_crowd, .episode = &self->episode, .step = add_connection, .stride = 2));
        BELAY_AWAIT(belay_call(until_parked));
        belay_group_cancel(&self->episode.crowd);
        BELAY_AWAIT(belay_join(&self->episode.crowd));
    }
    BELAY_END;
}

/* Two of these share a pair of sockets. Both write at once, so completions pile up. */
struct talker {
    struct wave *wave;
    belay_stream *stream;
    char byte;
};

BELAY_STATIC_TASK(talker)
{
    BELAY_BEGIN;
    for (;;) {
        BELAY_AWAIT(belay_write(self->stream, &self->byte, 1));
        BELAY_AWAIT(belay_read(self->stream, &self->byte, 1));
        compute(self->wave);
    }
    BELAY_END;
}

struct backlog {
    struct wave *wave;
    belay_stream *ends[2];
    belay_group other;
};

BELAY_STATIC_TASK(backlog)
{
    BELAY_BEGIN;
    socket_pair_open(&self->ends[0], &self->ends[1]);
    BELAY_DEFER(belay_stream_close(self->ends[0]), belay_stream_close(self->ends[1]));
    must(belay_spawn(&self->other, talker, .wave = self->wave, .stream = self->ends[0]), "spawn");
    BELAY_AWAIT(belay_call(talker, .wave = self->wave, .stream = self->ends[1]));
    BELAY_END;
}

#define SHORT_TURN .turn_ns = BELAY_US(10)

const struct matrix_load matrix_loads[] = {
    {"idle", .summary = "Nothing else"},
    {"yield", "1000 tasks compute for 10 us and yield", BELAY_TASK_TYPE(yielder), 1000, SHORT_TURN},
    {"sockets", "1000 tasks that sockets wake compute for 10 us", BELAY_TASK_TYPE(socket_user),
     1000, SHORT_TURN},
    {"timeouts", "10,000 tasks time out after 1 ms and compute for 10 us",
     BELAY_TASK_TYPE(timer_user), 10000, SHORT_TURN},
    {"spawn", "16 tasks each spawn 1000 and join them", BELAY_TASK_TYPE(spawner), .copies = 16},
    {"bulk", "8 TCP connections carry messages of 1 MB", BELAY_TASK_TYPE(bulk_user), .copies = 8},
    {"backlog", "4000 pairs of tasks trade bytes, and compute for 20 us on each",
     BELAY_TASK_TYPE(backlog), 4000, .turn_ns = BELAY_US(20)},
    {"serial", "As yield, with 10,000 tasks in one serial group with the requests",
     BELAY_TASK_TYPE(yielder), 10000, SHORT_TURN, .serial = true},
    {"blocking", "2000 tasks keep the blocking pool computing, in jobs of 1 ms",
     BELAY_TASK_TYPE(pool_user), 2000, SHORT_TURN},
    {"mass-cancel", "1M tasks park inside timeouts, and are cancelled",
     BELAY_TASK_TYPE(mass_cancel), .crowd = 1000000, SHORT_TURN},
    {"broadcast", "1M tasks wait for an event, which is set", BELAY_TASK_TYPE(broadcast),
     .crowd = 1000000, SHORT_TURN},
    {"drain", "9000 tasks are cancelled, and each closes a TCP socket", BELAY_TASK_TYPE(drain),
     .crowd = 9000, SHORT_TURN},
    {"burst", "4 tasks each take 1000 empty turns, then 20 of 1 ms", BELAY_TASK_TYPE(burster), 4,
     .turn_ns = BELAY_MS(1)},
    {"long-turns", "Every worker takes turns of 10 ms", .turn_ns = BELAY_MS(10),
     .long_turns = true},
    {"mass-long", "As mass-cancel with 100,000 tasks, beside turns of 10 ms",
     BELAY_TASK_TYPE(mass_cancel), .crowd = 100000, .turn_ns = BELAY_MS(10), .long_turns = true},
    {"neighbour", "Another process computes on each CPU", .neighbour = true},
    {0},
};

void wave_start_load(struct wave *wave)
{
    const struct matrix_load *load = wave->load;
    int64_t copies = load->crowd ? 1 : load->task ? wave->size : 0;

    for (int64_t i = 0; i < copies; i++)
        must(belay_spawn_type(wave->tasks, load->task, &wave, sizeof(struct wave *)), "spawn");
    for (unsigned i = 0; load->long_turns && i < 2 * belay_worker_count(); i++)
        must(belay_spawn(wave->tasks, yielder, .wave = wave, .uncounted = load->task != NULL),
             "spawn");
}
