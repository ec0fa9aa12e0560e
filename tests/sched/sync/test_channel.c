#include "tests/sched/sync/stage.h"

#include <pthread.h>

/* The context is an array of counts, by item. */
static void count_disposal(void *counts, void *item)
{
    ((int *)counts)[*(int *)item]++;
}

/* Random bursts of sends and receives. Item n is the byte n, over and over. */
static void check_against_counters(size_t item_size, size_t capacity)
{
    static unsigned char item[3000], wanted[3000];
    belay_channel *channel = belay_channel_new(item_size, capacity);
    size_t sent = 0, received = 0;

    for (int burst = 0; burst < 100; burst++) {
        for (uint64_t n = test_random_below(300); n > 0; n--) {
            bool has_room = sent - received < capacity;

            memset(item, (int)sent, item_size);
            EXPECT_EQ(belay_channel_try_send_sized(channel, item, item_size),
                      has_room ? 0 : -EAGAIN);
            sent += has_room;
        }
        for (uint64_t n = test_random_below(300); n > 0 && received < sent; n--) {
            memset(wanted, (int)received++, item_size);
            EXPECT_EQ(belay_channel_try_receive_sized(channel, item, item_size), 1);
            EXPECT_EQ(memcmp(item, wanted, item_size), 0);
        }
        EXPECT_EQ(belay_channel_length(channel), sent - received);
    }
    belay_channel_release(channel);
}

TEST(items_of_any_size_keep_their_order_at_any_capacity)
{
    static const size_t sizes[] = {0, 1, 4, 8, 24, 3000};
    static const size_t capacities[] = {0, 1, 7, 256, BELAY_UNBOUNDED};

    for (size_t size = 0; size < sizeof sizes / sizeof *sizes; size++)
        for (size_t capacity = 0; capacity < sizeof capacities / sizeof *capacities; capacity++)
            check_against_counters(sizes[size], capacities[capacity]);
}

TEST(a_channel_too_large_for_memory_is_refused)
{
    EXPECT_EQ(belay_channel_new(16, SIZE_MAX / 8), NULL);
    EXPECT_EQ(belay_channel_new(1, SIZE_MAX - 1), NULL);
    EXPECT_EQ(belay_channel_new(SIZE_MAX / 2, BELAY_UNBOUNDED), NULL);
}

SCENE(an_item_of_the_wrong_size_is_refused)
{
    BELAY_BEGIN;
    OPEN(self->channel, 2);
    EXPECT_EQ(put(self->channel, 1), 0);
    EXPECT_AWAIT(belay_channel_send(self->channel, &self->start_ns), -EINVAL);
    EXPECT_AWAIT(belay_channel_receive(self->channel, &self->start_ns), -EINVAL);
    EXPECT_EQ(belay_channel_try_receive(self->channel, &self->start_ns), -EINVAL);
    EXPECT_EQ(belay_channel_length(self->channel), 1);
    BELAY_END;
}

SCENE(a_cancelled_scope_moves_no_item)
{
    BELAY_BEGIN;
    OPEN(self->channel, 2);
    EXPECT_EQ(put(self->channel, 1), 0);
    EXPECT_CANCELLED_AT_ONCE(belay_channel_receive(self->channel, &self->item));
    EXPECT_CANCELLED_AT_ONCE(belay_channel_send(self->channel, &self->item));
    EXPECT_EQ(get(self->channel), 1);
    EXPECT_EQ(get(self->channel), -EAGAIN);
    BELAY_END;
}

/* b and then c wait at the channel. As senders they have the items 2 and 3. */
#define LINE_UP(what)                                                  \
    do {                                                               \
        ENTER(self->b, .act = (what), .on = self->channel, .item = 2); \
        UNTIL(channel_waiters(self->channel) == 1);                    \
        ENTER(self->c, .act = (what), .on = self->channel, .item = 3); \
        UNTIL(channel_waiters(self->channel) == 2);                    \
    } while (0)

SCENE(parked_senders_go_in_order_and_nobody_overtakes)
{
    BELAY_BEGIN;
    OPEN(self->channel, 1);
    EXPECT_EQ(put(self->channel, 1), 0);
    LINE_UP(SEND);
    EXPECT_EQ(get(self->channel), 1);
    EXPECT_EQ(put(self->channel, 4), -EAGAIN);
    EXIT_WITH(self->b, 0);
    EXPECT_EQ(get(self->channel), 2);
    EXIT_WITH(self->c, 0);
    EXPECT_EQ(get(self->channel), 3);
    BELAY_END;
}

SCENE(room_granted_to_a_cancelled_sender_goes_to_the_next)
{
    BELAY_BEGIN;
    OPEN(self->channel, 1);
    EXPECT_EQ(put(self->channel, 1), 0);
    LINE_UP(SEND);
    EXPECT_EQ(get(self->channel), 1);
    CANCEL(self->b);
    EXIT_WITH(self->b, BELAY_CANCELLED);
    EXIT_WITH(self->c, 0);
    EXPECT_EQ(get(self->channel), 3);
    BELAY_END;
}

SCENE(an_item_granted_to_a_cancelled_receiver_goes_to_the_next_even_after_a_close)
{
    BELAY_BEGIN;
    OPEN(self->channel, 1);
    LINE_UP(RECEIVE);
    EXPECT_EQ(put(self->channel, 7), 0);
    belay_channel_close(self->channel);
    EXPECT_EQ(get(self->channel), -EAGAIN);
    CANCEL(self->b);
    EXIT_WITH(self->b, BELAY_CANCELLED);
    EXIT_WITH(self->c, 1);
    EXPECT_EQ(self->b.item, 2);
    EXPECT_EQ(self->c.item, 7);
    EXPECT_EQ(get(self->channel), 0);
    BELAY_END;
}

SCENE(a_rendezvous_that_has_happened_beats_a_cancel)
{
    BELAY_BEGIN;
    OPEN(self->channel, 0);
    EXPECT_EQ(put(self->channel, 1), -EAGAIN);
    LINE_UP(SEND);
    EXPECT_EQ(get(self->channel), 2);
    CANCEL(self->b);
    CANCEL(self->c);
    EXIT_WITH(self->b, 0);
    EXIT_WITH(self->c, BELAY_CANCELLED);

    LINE_UP(RECEIVE);
    EXPECT_EQ(put(self->channel, 7), 0);
    CANCEL(self->b);
    belay_channel_close(self->channel);
    EXIT_WITH(self->b, 1);
    EXIT_WITH(self->c, 0);
    EXPECT_EQ(self->b.item, 7);
    BELAY_END;
}

struct receive_in_shield {
    belay_channel *channel;
    int *received;
    int item;
};

BELAY_STATIC_TASK(receive_in_shield)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_shield(belay_channel_receive(self->channel, &self->item)));
    ++*self->received;
    BELAY_END;
}

SCENE(a_rendezvous_that_has_happened_beats_a_drop)
{
    BELAY_BEGIN;
    OPEN(self->channel, 0);
    REPEAT(self->round, RACES / 10) {
        self->result = 0;
        BELAY_CHECK(belay_spawn(&self->group, receive_in_shield, .channel = self->channel,
                                .received = &self->result));
        UNTIL(channel_waiters(self->channel) == 1);
        BELAY_CHECK(belay_group_cancel_with(&self->group, .grace_ns = 1));
        REPEAT(self->i, self->round % 32)
            dawdle();
        self->status = put(self->channel, 1);
        dawdle();
        BELAY_AWAIT(belay_join(&self->group));
        EXPECT_EQ(self->result, self->status == 0);
    }
    BELAY_END;
}

SCENE(after_a_close_senders_keep_their_items_and_receivers_drain)
{
    BELAY_BEGIN;
    OPEN(self->channel, 2);
    EXPECT_EQ(put(self->channel, 7), 0);
    EXPECT_EQ(put(self->channel, 8), 0);
    LINE_UP(SEND);
    EXPECT_EQ(get(self->channel), 7); /* b has its room, but has not used it. */
    belay_channel_close(self->channel);
    belay_channel_close(self->channel);
    EXIT_WITH(self->b, -EPIPE);
    EXIT_WITH(self->c, -EPIPE);
    EXPECT_AWAIT(belay_channel_send(self->channel, &self->item), -EPIPE);
    EXPECT_AWAIT(belay_channel_receive(self->channel, &self->item), 1);
    EXPECT_EQ(self->item, 8);
    EXPECT_AWAIT(belay_channel_receive(self->channel, &self->item), 0);
    BELAY_END;
}

SCENE(taking_the_last_item_of_a_closed_channel_ends_the_other_receives)
{
    BELAY_BEGIN;
    OPEN(self->channel, BELAY_UNBOUNDED);
    LINE_UP(RECEIVE);
    EXPECT_EQ(put(self->channel, 7), 0);
    belay_channel_close(self->channel);
    EXIT_WITH(self->c, 0);
    EXIT_WITH(self->b, 1);
    BELAY_END;
}

SCENE(a_discard_disposes_of_each_buffered_item_once)
{
    BELAY_BEGIN;
    OPEN(self->channel, 2, .dispose = count_disposal, .context = self->counts);
    EXPECT_EQ(put(self->channel, 0), 0);
    EXPECT_EQ(put(self->channel, 1), 0);
    LINE_UP(SEND);
    belay_channel_discard(self->channel);
    belay_channel_discard(self->channel);
    EXIT_WITH(self->b, -EPIPE);
    EXIT_WITH(self->c, -EPIPE);
    EXPECT_EQ(get(self->channel), 0);
    EXPECT_EQ(memcmp(self->counts, (int[]){1, 1, 0}, sizeof self->counts), 0);
    BELAY_END;
}

TEST(the_last_release_disposes_of_what_is_left)
{
    int counts[2] = {0};
    belay_channel *channel = belay_channel_new(sizeof(int), BELAY_UNBOUNDED,
                                               .dispose = count_disposal, .context = counts);

    for (int i = 0; i < 2000; i++)
        EXPECT_EQ(put(channel, i >= 500), 0);
    belay_channel_release(belay_channel_retain(channel));
    EXPECT_EQ(counts[0] + counts[1], 0);
    belay_channel_release(channel);
    EXPECT_EQ(counts[0], 500);
    EXPECT_EQ(counts[1], 1500);
}

SCENE(a_oneshot_carries_one_reply)
{
    BELAY_BEGIN;
    self->channel = belay_oneshot_new(sizeof(int));
    BELAY_DEFER(belay_channel_release(self->channel));
    LINE_UP(RECEIVE);
    EXPECT_EQ(put(self->channel, 7), 0);
    EXPECT_AWAIT(belay_channel_send(self->channel, &self->item), -EPIPE);
    EXIT_WITH(self->b, 1);
    EXIT_WITH(self->c, 0);
    EXPECT_EQ(self->b.item, 7);
    BELAY_END;
}

TEST(a_reply_to_a_requester_that_has_gone_is_disposed_of)
{
    int counts[1] = {0};
    belay_channel *request = belay_oneshot_new(sizeof(int), count_disposal, counts);
    belay_channel *reply = belay_channel_retain(request);

    belay_channel_release(request);
    EXPECT_EQ(put(reply, 0), 0);
    belay_channel_release(reply);
    EXPECT_EQ(counts[0], 1);
}

TEST(a_thread_that_times_out_keeps_its_item_and_leaves_the_line)
{
    belay_channel *channel = belay_channel_new(sizeof(int), 0);
    int64_t start_ns = belay_now();
    int item = 1;

    EXPECT_EQ(belay_channel_send_blocking(channel, &item, BELAY_MS(2)), -ETIMEDOUT);
    EXPECT_GE(belay_now() - start_ns, BELAY_MS(2));
    EXPECT_EQ(belay_channel_receive_blocking(channel, &item, INT64_MIN), -ETIMEDOUT);
    EXPECT_EQ(channel_waiters(channel), 0);
    belay_channel_release(channel);
}

static void *send_numbers(void *channel)
{
    for (int item = 1; item <= RACES; item++)
        EXPECT_EQ(belay_channel_send_blocking(channel, &item, BELAY_FOREVER), 0);
    belay_channel_close(channel);
    return NULL;
}

struct receive_numbers {
    belay_channel *channel;
    int item, count, status;
};

BELAY_STATIC_TASK(receive_numbers)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_channel_release(self->channel));
    EXPECT_EQ(belay_channel_send_blocking(self->channel, &self->item, 0), -EDEADLK);
    for (;;) {
        BELAY_AWAIT_INTO(self->status, belay_channel_receive(self->channel, &self->item));
        if (self->status == 0)
            BELAY_RETURN(self->count);
        EXPECT_EQ(self->item, ++self->count);
    }
    BELAY_END;
}

TEST_ON_WORKERS(a_thread_feeds_a_task_that_frees_the_channel_at_the_end)
{
    belay_config config = {.workers = (unsigned)workers};

    for (size_t capacity = 0; capacity <= 16; capacity += 16) {
        belay_channel *channel = belay_channel_new(sizeof(int), capacity);
        pthread_t sender;

        EXPECT_EQ(pthread_create(&sender, NULL, send_numbers, channel), 0);
        EXPECT_EQ(belay_run(&config, receive_numbers, .channel = channel), RACES);
        pthread_join(sender, NULL);
    }
}

SCENE(a_channel_released_under_a_waiter_lasts_until_the_wait_ends)
{
    BELAY_BEGIN;
    REPEAT(self->round, 8) {
        self->channel = belay_channel_new(sizeof(int), self->round & 1);
        ENTER(self->a, .act = self->round & 2 ? SELECT : RECEIVE, .on = self->channel,
              .cases = {belay_on_receive(self->channel, &self->a.item)});
        UNTIL(channel_waiters(self->channel) == 1);
        self->item = self->round & 4 ? 7 : 0;
        if (self->item)
            EXPECT_EQ(put(self->channel, self->item), 0);
        belay_channel_release(self->channel);
        EXIT(self->a);
        EXPECT_EQ(self->round & 2 ? self->a.result : self->a.status, self->item != 0);
        EXPECT_EQ(self->a.item, self->item);
        EXPECT_EQ(test_reports(BELAY_REPORT_MISUSE), self->round + 1);
    }
    BELAY_END;
}
