/* Passing items through channels. */
#include "bench/workloads/catalogue.h"
#include "bench/workloads/share.h"
#include "bench/workloads/victims.h"

#include <stdlib.h>

enum { OTHER_TIMERS = 100000, CAPACITY = 1024 };

#define RECEIVE_LIMIT_NS BELAY_SEC(10)

static belay_channel *new_channel(size_t capacity)
{
    return allocated(belay_channel_new(sizeof(int64_t), capacity));
}

/* One side of a ping-pong. The side that replies adds 1 to the number. */
struct player {
    belay_channel *in, *out;
    bool sends_first, timed;
    int64_t left, number;
};

BELAY_STATIC_TASK(player)
{
    BELAY_BEGIN;
    for (; self->left > 0; self->left--) {
        if (self->sends_first)
            BELAY_AWAIT(belay_channel_send(self->out, &self->number));
        if (self->timed)
            BELAY_AWAIT(
                belay_timeout(RECEIVE_LIMIT_NS, belay_channel_receive(self->in, &self->number)));
        else
            BELAY_AWAIT(belay_channel_receive(self->in, &self->number));
        if (!self->sends_first) {
            self->number++;
            BELAY_AWAIT(belay_channel_send(self->out, &self->number));
        }
    }
    BELAY_RETURN((int)self->number);
    BELAY_END;
}

struct rallies {
    struct trial *trial;
    bool timed;
    belay_channel *ping, *pong;
    belay_group other;
    int number;
};

BELAY_STATIC_TASK(rallies)
{
    BELAY_BEGIN;
    self->ping = new_channel(1);
    self->pong = new_channel(1);
    BELAY_DEFER(belay_channel_release(self->ping), belay_channel_release(self->pong));
    while (next_round(self->trial)) {
        BELAY_CHECK(belay_spawn(&self->other, player, .in = self->ping, .out = self->pong,
                                .timed = self->timed, .left = self->trial->items));
        BELAY_AWAIT_INTO(self->number, belay_call(player, .in = self->pong, .out = self->ping,
                                                  .sends_first = true, .timed = self->timed,
                                                  .left = self->trial->items));
        BELAY_AWAIT(belay_join(&self->other));
        check(self->number == self->trial->items, "the count of round trips is wrong");
    }
    BELAY_END;
}

struct other_timer {
    int64_t ns;
};

/* It starts again if it fires, which only a long --time lets it do. */
BELAY_STATIC_TASK(other_timer)
{
    BELAY_BEGIN;
    note_start();
    for (;;)
        BELAY_AWAIT(belay_sleep(self->ns));
    BELAY_END;
}

struct timed_rallies {
    struct trial *trial;
    belay_group timers;
};

/* The other timers are due in 8 to 58 s, on both sides of the fresh ones. */
BELAY_STATIC_TASK(timed_rallies)
{
    BELAY_BEGIN;
    expect_starts(OTHER_TIMERS);
    for (int i = 0; i < OTHER_TIMERS; i++)
        must(belay_spawn(&self->timers, other_timer, .ns = BELAY_SEC(8) + i * BELAY_US(500)),
             "spawn");
    BELAY_AWAIT(belay_call(until_parked));
    BELAY_AWAIT(belay_call(rallies, .trial = self->trial, .timed = true));
    belay_group_cancel(&self->timers);
    BELAY_END;
}

/* Sends every `step`-th number below `end`. */
struct producer {
    belay_channel *channel;
    int64_t item, step, end;
};

BELAY_STATIC_TASK(producer)
{
    BELAY_BEGIN;
    for (; self->item < self->end; self->item += self->step)
        BELAY_AWAIT(belay_channel_send(self->channel, &self->item));
    BELAY_END;
}

static int spawn_producer(belay_group *group, const struct trial *trial, belay_channel *channel,
                          int64_t first)
{
    return belay_spawn(group, producer, .channel = channel, .item = first,
                       .step = trial->parameters.tasks, .end = trial->items);
}

/* The producers feed one channel. The caller drains it; or a group of tasks does, if there is a
 * `share`. */
struct fan_in {
    struct trial *trial;
    size_t capacity;
    belay_channel *channel;
    belay_group producers;
    int64_t left, item, sum;
};

BELAY_STATIC_TASK(fan_in)
{
    BELAY_BEGIN;
    self->channel = new_channel(self->capacity);
    BELAY_DEFER(belay_channel_release(self->channel));
    for (int64_t i = 0; i < self->trial->parameters.tasks; i++)
        BELAY_CHECK(spawn_producer(&self->producers, self->trial, self->channel, i));
    if (self->trial->workload->share) {
        BELAY_AWAIT(belay_call(share_out, .trial = self->trial, .common = self->channel));
        BELAY_RETURN(0);
    }
    for (self->left = self->trial->items; self->left > 0; self->left--) {
        BELAY_AWAIT(belay_channel_receive(self->channel, &self->item));
        self->sum += self->item;
    }
    check(self->sum == sum_below(self->trial->items), "the sum of the items is wrong");
    BELAY_END;
}

#define FAN_IN(name, items)                                                         \
    struct name {                                                                   \
        struct trial *trial;                                                        \
    };                                                                              \
    BELAY_STATIC_TASK(name)                                                         \
    {                                                                               \
        BELAY_BEGIN;                                                                \
        BELAY_AWAIT(belay_call(fan_in, .trial = self->trial, .capacity = (items))); \
        BELAY_END;                                                                  \
    }

FAN_IN(bounded, CAPACITY)
FAN_IN(unbounded, BELAY_UNBOUNDED)
FAN_IN(rendezvous, 0)

struct consumer {
    struct share share;
    int64_t item;
};

BELAY_STATIC_TASK(consumer)
{
    BELAY_BEGIN;
    while (next_item(&self->share)) {
        BELAY_AWAIT(belay_channel_receive(self->share.common, &self->item));
        self->share.sum += self->item;
    }
    BELAY_END;
}

/* Each producer has a channel of its own, and the caller selects among them. */
struct select_any {
    struct trial *trial;
    size_t count;
    belay_case *cases;
    belay_group producers;
    int64_t left, item, sum;
    int result;
};

static void free_cases(belay_case *cases, size_t count)
{
    for (size_t i = 0; i < count; i++)
        belay_channel_release(cases[i].object);
    free(cases);
}

BELAY_STATIC_TASK(select_any)
{
    BELAY_BEGIN;
    self->count = (size_t)self->trial->parameters.tasks;
    self->cases = allocated(calloc(self->count, sizeof *self->cases));
    BELAY_DEFER(free_cases(self->cases, self->count));
    for (size_t i = 0; i < self->count; i++) {
        self->cases[i] = belay_on_receive(new_channel(16), &self->item);
        BELAY_CHECK(spawn_producer(&self->producers, self->trial, self->cases[i].object, i));
    }
    for (self->left = self->trial->items; self->left > 0; self->left--) {
        BELAY_AWAIT(belay_select_array(&self->result, self->cases, self->count, BELAY_SELECT_FAIR));
        self->sum += self->item;
    }
    check(self->sum == sum_below(self->trial->items), "the sum of the items is wrong");
    BELAY_END;
}

static const char *object_to_select(const struct parameters *parameters)
{
    return parameters->tasks > BELAY_MAX_SELECT_CASES ? "that is too many cases" : NULL;
}

struct asker {
    struct share share;
    belay_channel *reply;
    belay_group answerer;
    int64_t answer;
};

BELAY_STATIC_TASK(asker)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_channel_release(self->reply));
    while (next_item(&self->share)) {
        belay_channel_release(self->reply);
        self->reply = allocated(belay_oneshot_new(sizeof self->answer));
        BELAY_CHECK(belay_spawn(&self->answerer, producer, .channel = self->reply,
                                .item = self->share.item, .step = 1, .end = self->share.item + 1));
        BELAY_AWAIT(belay_channel_receive(self->reply, &self->answer));
        BELAY_AWAIT(belay_join(&self->answerer));
        self->share.sum += self->answer;
    }
    BELAY_END;
}

const struct workload channel_workloads[] = {
    {"pingpong", "One of N round trips over two channels of one item", TIME_PER_ITEM,
     .task = BELAY_TASK_TYPE(rallies), .n = 100000},
    {"timeout", "The same, each receive under a timeout, among 100k timers", TIME_PER_ITEM,
     .task = BELAY_TASK_TYPE(timed_rallies), .n = 100000},
    {"channel", "One of N items, from 4 tasks to one, through a channel of 1024", TIME_PER_ITEM,
     .round = BELAY_TASK_TYPE(bounded), .n = 1000000, .tasks = 4},
    {"channel-unbounded", "The same, with no bound", TIME_PER_ITEM,
     .round = BELAY_TASK_TYPE(unbounded), .n = 1000000, .tasks = 4},
    {"rendezvous", "The same, with no buffer", TIME_PER_ITEM, .round = BELAY_TASK_TYPE(rendezvous),
     .n = 200000, .tasks = 4},
    {"channel-many", "An item, from 16 tasks to 16, through a channel of 1024",
     SHARED(bounded, consumer, 1000000, 16)},
    {"select", "An item, selected from 4 channels of 16", TIME_PER_ITEM,
     .round = BELAY_TASK_TYPE(select_any), .n = 200000, .tasks = 4, .objection = object_to_select},
    {"oneshot", "Spawn a task, and receive its reply", SHARED(share_out, asker, 200000, 1)},
    {0},
};
