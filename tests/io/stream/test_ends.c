/* A reader always sees the end, also when it comes right behind data on a busy connection. */
#include "tests/support/sockets.h"

/* Enough small messages for the stream to start a multishot receive. */
enum { EXCHANGES = 4 };

struct conversation {
    struct link link;
    bool resets;
    atomic_int heard;
};

static void *speak_and_leave(void *argument)
{
    struct conversation *conversation = argument;
    struct link *link = &conversation->link;

    for (int said = 0; said <= EXCHANGES; said++) {
        BLOCK_UNTIL(conversation->heard == said && count_waiting(link->stream, BELAY__READERS));
        test_nap(BELAY_MS(1)); /* so that the worker is asleep, and wakes to both */
        send_text(link->peer, "x");
    }
    if (conversation->resets)
        close_with_reset(link->peer);
    else
        close(link->peer);
    link->peer = -1;
    return NULL;
}

struct listen_to_the_end {
    struct conversation *conversation;
    char byte;
};

BELAY_STATIC_TASK(listen_to_the_end)
{
    BELAY_BEGIN;
    for (; self->conversation->heard <= EXCHANGES; self->conversation->heard++)
        EXPECT_AWAIT(belay_read(self->conversation->link.stream, &self->byte, 1), 1);
    EXPECT_AWAIT(belay_read(self->conversation->link.stream, &self->byte, 1),
                 self->conversation->resets ? -ECONNRESET : 0);
    BELAY_END;
}

static void converse(struct link (*make_link)(void), bool resets)
{
    for (int round = 0; round < 10; round++) {
        struct conversation conversation = {.link = make_link(), .resets = resets};
        pthread_t speaker = test_start_thread(speak_and_leave, &conversation);

        EXPECT_EQ(belay_run(test_config(1), listen_to_the_end, .conversation = &conversation), 0);
        test_join_thread(speaker);
        link_close(&conversation.link);
    }
}

TEST(a_unix_peer_closes_behind_its_data)
{
    converse(link_over_unix, false);
}

TEST(a_tcp_peer_closes_behind_its_data)
{
    converse(link_over_tcp, false);
}

TEST(a_tcp_peer_resets_behind_its_data)
{
    converse(link_over_tcp, true);
}
