/*
 * Numbered items go through channels while senders and receivers are cancelled and timed out at
 * random. Each must end in exactly one place: received, still with its sender, or disposed of.
 */
#include "sched/base/atomics.h"
#include "tests/support/tasks.h"

#include <belay.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

/* ThreadSanitizer makes each item over ten times as slow, and sees a race without its striking. */
#ifdef BELAY__TSAN
enum { ITEMS = 10000 };
#else
enum { ITEMS = 100000 };
#endif

enum { MAX_CHANNELS = 5, MAX_PARTIES = 8 };

enum place { RECEIVED, KEPT, DISPOSED, PLACES };

struct traffic {
    int items;
    int parties; /* Senders, and as many receivers. */
    int channel_count;
    size_t capacities[MAX_CHANNELS];

    belay_channel *channels[MAX_CHANNELS];
    atomic_int next_item;
    atomic_uchar *sightings; /* By item. */
    atomic_int totals[PLACES];
    atomic_int interruptions;
    atomic_bool over;

    pthread_mutex_t lock; /* Guards `scopes`. */
    belay_scope *scopes[2 * MAX_PARTIES];
};

static void record(struct traffic *traffic, int item, enum place place)
{
    EXPECT_EQ(atomic_fetch_add_explicit(&traffic->sightings[item], 1, memory_order_relaxed), 0);
    atomic_fetch_add_explicit(&traffic->totals[place], 1, memory_order_relaxed);
}

static void dispose(void *traffic, void *item)
{
    record(traffic, *(int *)item, DISPOSED);
}

static void cancel_someone(struct traffic *traffic)
{
    pthread_mutex_lock(&traffic->lock);
    belay_scope *scope = traffic->scopes[test_random_below(2 * (uint64_t)traffic->parties)];
    if (scope)
        belay_scope_cancel(scope);
    pthread_mutex_unlock(&traffic->lock);
}

static void *cancel_from_outside(void *argument)
{
    struct traffic *traffic = argument;

    while (!traffic->over) {
        cancel_someone(traffic);
        nanosleep(&(struct timespec){.tv_nsec = (long)test_random_below(100000)}, NULL);
    }
    return NULL;
}

/* A sender or a receiver. */
struct party {
    struct traffic *traffic;
    int number;
    bool sends;
    belay_scope *scope;
    int item, last_item, status, result;
};

static void replace_scope(struct party *party, belay_scope *scope)
{
    pthread_mutex_lock(&party->traffic->lock);
    party->traffic->scopes[party->number] = scope;
    pthread_mutex_unlock(&party->traffic->lock);
    belay_scope_release(party->scope);
    party->scope = scope;
}

/* A plain transfer, or a select over a few channels. A plain one leaves `result` as PLAIN. */
enum { PLAIN = -1000, TIMER = 3 };

static belay_op transfer_op(belay_await *await, struct party *party)
{
    const struct traffic *traffic = party->traffic;
    belay_case cases[TIMER + 1] = {0};
    size_t size = sizeof party->item;

    for (int i = 0; i < TIMER; i++) {
        belay_channel *channel = traffic->channels[test_random_below(traffic->channel_count)];

        party->result = PLAIN;
        if (i == 0 && test_random_below(2))
            return party->sends ? belay_channel_send_op(await, channel, &party->item, size)
                                : belay_channel_receive_op(await, channel, &party->item, size);
        cases[i] = party->sends ? belay_on_send(channel, &party->item)
                                : belay_on_receive(channel, &party->item);
    }
    if (test_random_below(8) == 0)
        cases[TIMER] = belay_on_timeout(BELAY_US(test_random_below(20)));
    return belay_select_op(await, &party->result, cases, TIMER + 1, BELAY_SELECT_FAIR);
}

/* The status of the transfer that has just ended, or -EINTR if something stopped it. */
static int outcome_of(struct party *party)
{
    bool selected = party->result != PLAIN;

    if (party->status >= 0 && !(selected && party->status == TIMER))
        return selected ? party->result : party->status;
    EXPECT(selected || party->status == -ECANCELED || party->status == -ETIMEDOUT);
    atomic_fetch_add_explicit(&party->traffic->interruptions, 1, memory_order_relaxed);
    if (party->status == -ECANCELED)
        replace_scope(party, belay_scope_new());
    return -EINTR;
}

static bool pick_item(struct party *party)
{
    party->item = atomic_fetch_add_explicit(&party->traffic->next_item, 1, memory_order_relaxed);
    return party->item < party->traffic->items;
}

/* Each of these two returns false when the party is done. */
static bool after_send(struct party *party, int outcome)
{
    if (outcome == -EINTR && test_random_below(4))
        return true;
    if (outcome == -EINTR)
        record(party->traffic, party->item, KEPT);
    else
        EXPECT_EQ(outcome, 0);
    return pick_item(party);
}

static bool after_receive(struct party *party, int outcome)
{
    if (outcome == -EINTR)
        return true;
    EXPECT_EQ(outcome, 1);
    record(party->traffic, party->item, RECEIVED);
    if (party->traffic->parties == 1 && party->traffic->channel_count == 1)
        EXPECT_GE(party->item, party->last_item);
    party->last_item = party->item;
    return true;
}

static int64_t patience_ns(void)
{
    return test_random_below(8) ? BELAY_MS(1) : (int64_t)test_random_below(20000);
}

BELAY_STATIC_TASK(party)
{
    BELAY_BEGIN;
    replace_scope(self, belay_scope_new());
    BELAY_DEFER(replace_scope(self, NULL));
    if (self->sends && !pick_item(self))
        BELAY_RETURN(0);
    do {
        BELAY_CATCH(self->status,
                    belay_within(self->scope,
                                 belay_timeout(patience_ns(), transfer_op(BELAY_AWAITING, self))));
        /* Straight after a transfer, a cancel is likeliest to find a waiter that has a grant. */
        if (test_random_below(8) == 0)
            cancel_someone(self->traffic);
    } while ((self->sends ? after_send : after_receive)(self, outcome_of(self)));
    BELAY_END;
}

struct run_traffic {
    struct traffic *traffic;
    belay_group senders, receivers;
};

BELAY_STATIC_TASK(run_traffic)
{
    BELAY_BEGIN;
    for (int i = 0; i < 2 * self->traffic->parties; i++)
        BELAY_CHECK(belay_spawn(i % 2 ? &self->senders : &self->receivers, party,
                                .traffic = self->traffic, .number = i, .sends = i % 2));
    BELAY_AWAIT(belay_join(&self->senders));
    belay_group_cancel(&self->receivers);
    BELAY_AWAIT(belay_join(&self->receivers));
    BELAY_END;
}

static void expect_conservation(struct traffic *traffic, int workers)
{
    belay_config config = {.workers = (unsigned)workers};
    pthread_t canceller;

    traffic->sightings = calloc((size_t)traffic->items, sizeof *traffic->sightings);
    pthread_mutex_init(&traffic->lock, NULL);
    for (int i = 0; i < traffic->channel_count; i++)
        traffic->channels[i] = belay_channel_new(sizeof(int), traffic->capacities[i],
                                                 .dispose = dispose, .context = traffic);
    EXPECT_EQ(pthread_create(&canceller, NULL, cancel_from_outside, traffic), 0);
    EXPECT_EQ(belay_run(&config, run_traffic, .traffic = traffic), 0);
    traffic->over = true;
    pthread_join(canceller, NULL);
    for (int i = 0; i < traffic->channel_count; i++)
        belay_channel_release(traffic->channels[i]);

    /* No item was seen twice, so this many means that each was seen. */
    EXPECT_EQ(traffic->totals[RECEIVED] + traffic->totals[KEPT] + traffic->totals[DISPOSED],
              traffic->items);
    EXPECT_GT(traffic->totals[RECEIVED], traffic->items / 4);
    EXPECT_GT(traffic->interruptions, traffic->items / 100);
    free(traffic->sightings);
}

static void check_one_channel(int parties, int workers)
{
    static const size_t capacities[] = {0, 1, 64};

    for (int i = 0; i < 3; i++) {
        struct traffic traffic = {.items = test_count(ITEMS),
                                  .parties = parties,
                                  .channel_count = 1,
                                  .capacities = {capacities[i]}};

        expect_conservation(&traffic, workers);
    }
}

TEST_ON_WORKERS(one_sender_and_one_receiver_keep_order_through_cancels)
{
    check_one_channel(1, workers);
}

TEST_ON_WORKERS(a_crowded_channel_loses_nothing_to_cancels)
{
    check_one_channel(4, workers);
}

TEST_ON_WORKERS(a_million_items_through_selects_each_end_in_one_place)
{
    struct traffic traffic = {.items = test_count(10 * ITEMS),
                              .parties = MAX_PARTIES,
                              .channel_count = 5,
                              .capacities = {0, 0, 1, 64, BELAY_UNBOUNDED}};

    expect_conservation(&traffic, workers);
}

/* With no timer or cancel to start a select again, one missed partner would hang this. */
struct swap {
    belay_channel *out, *in;
    int *counts; /* By case. */
    int round, item, which, result;
};

BELAY_STATIC_TASK(swap)
{
    BELAY_BEGIN;
    for (self->round = 0; self->round < test_count(ITEMS); self->round++) {
        BELAY_AWAIT_INTO(self->which,
                         belay_select(&self->result, belay_on_send(self->out, &self->round),
                                      belay_on_receive(self->in, &self->item)));
        EXPECT(self->which == 0 || self->item == self->round);
        self->counts[self->which]++;
    }
    BELAY_END;
}

struct swap_both_ways {
    belay_channel *east, *west;
    int counts[2][2];
    belay_group group;
};

BELAY_STATIC_TASK(swap_both_ways)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_channel_release(self->east), belay_channel_release(self->west));
    BELAY_CHECK(belay_spawn(&self->group, swap, .out = self->east, .in = self->west,
                            .counts = self->counts[0]));
    BELAY_CHECK(belay_spawn(&self->group, swap, .out = self->west, .in = self->east,
                            .counts = self->counts[1]));
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_EQ(self->counts[0][0], self->counts[1][1]);
    BELAY_END;
}

TEST_ON_WORKERS(two_selects_that_could_meet_either_way_meet_once)
{
    belay_config config = {.workers = (unsigned)workers};

    EXPECT_EQ(belay_run(&config, swap_both_ways, .east = belay_channel_new(sizeof(int), 0),
                        .west = belay_channel_new(sizeof(int), 0)),
              0);
}
