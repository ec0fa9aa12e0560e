/* A driver gives back the memory that a burst made it take. */
#include "io/driver/uring.h"
#include "tests/sched/compose/common.h"
#include "tests/support/process.h"

#include <sys/mman.h>

enum { MB = 1024 * 1024 };

TEST(the_table_keeps_only_the_blocks_of_the_operations_that_outlast_a_burst)
{
    enum { OPERATIONS = 200000, SURVIVOR_EVERY = 50000 };
    static uint64_t tags[OPERATIONS];
    struct belay__operation operation;
    struct belay__table table = {0};

    need_exact_memory();
    memset(tags, 1, sizeof tags);
    size_t before = resident_bytes(getpid());
    for (int i = 0; i < OPERATIONS; i++)
        tags[i] = belay__table_add(&table, NULL, &operation)->tag;
    EXPECT_GT(resident_bytes(getpid()), before + 4 * (size_t)MB);
    for (int i = 0; i < OPERATIONS; i++) {
        if ((i + 1) % SURVIVOR_EVERY)
            belay__table_remove(&table, belay__table_find(&table, tags[i]));
    }
    EXPECT_LT(resident_bytes(getpid()), before + MB);

    /* The same slots again, which no old tag may find. */
    for (int i = 0; i < OPERATIONS; i++)
        EXPECT(belay__table_add(&table, NULL, &operation));
    for (int i = 0; i < OPERATIONS; i++)
        EXPECT_EQ(!belay__table_find(&table, tags[i]), (i + 1) % SURVIVOR_EVERY != 0);

    int count = 0;
    for (struct belay__slot *slot = belay__table_next(&table, NULL), *next; slot; slot = next) {
        next = belay__table_next(&table, slot);
        belay__table_remove(&table, slot);
        count++;
    }
    EXPECT_EQ(count, OPERATIONS + OPERATIONS / SURVIVOR_EVERY);
    belay__table_free(&table);
}

enum { CLIENTS = 256, MESSAGE_BYTES = 12 * 1024 };

struct client {
    struct link link;
    size_t sent, received;
};

static char buffer[MESSAGE_BYTES]; /* shared, since there is one worker */

struct take_messages {
    struct client *client;
    int size;
};

BELAY_STATIC_TASK(take_messages)
{
    BELAY_BEGIN;
    for (;;) {
        BELAY_AWAIT_INTO(self->size, belay_read(self->client->link.stream, buffer, MESSAGE_BYTES));
        EXPECT_GT(self->size, 0);
        pattern_expect(buffer, self->size, self->client->received);
        self->client->received += self->size;
    }
    BELAY_END;
}

static void send_message(struct client *client)
{
    char message[MESSAGE_BYTES];

    pattern_fill(message, sizeof message, client->sent);
    send_all(client->link.peer, message, sizeof message);
    client->sent += sizeof message;
}

static bool all_wait_for_more(const struct client *clients)
{
    for (const struct client *client = clients; client < clients + CLIENTS; client++) {
        if (client->received < client->sent || !count_waiting(client->link.stream, BELAY__READERS))
            return false;
    }
    return true;
}

/* Without the buffers that are never recalled. */
static int count_resident_buffers(const struct belay__buffers *pool)
{
    uintptr_t page_bytes = sysconf(_SC_PAGESIZE);
    int count = 0;

    for (unsigned id = BELAY__FIRST_BUFFERS; id < pool->count; id++) {
        char *page = belay__buffers_at(pool, id);
        unsigned char state;

        page += -(uintptr_t)page % page_bytes;
        count += mincore(page, 1, &state) == 0 && state & 1;
    }
    return count;
}

struct two_bursts {
    struct client *clients;
    struct belay__buffers *pool;
    belay_group readers;
    int burst, round;
};

BELAY_STATIC_TASK(two_bursts)
{
    BELAY_BEGIN;
    if (belay__io_type_of(belay__io_here()) != &belay__uring_type)
        test_skip("only io_uring has a pool of buffers");
    self->pool = &((struct belay__uring *)belay__io_here())->pool;
    for (int i = 0; i < CLIENTS; i++)
        BELAY_CHECK(belay_spawn(&self->readers, take_messages, .client = &self->clients[i]));

    for (self->burst = 0; self->burst < 2; self->burst++) {
        while (count_resident_buffers(self->pool) < CLIENTS / 4) {
            BELAY_AWAIT(belay_sleep(BELAY_MS(1)));
            for (int i = 0; i < CLIENTS; i++)
                send_message(&self->clients[i]);
            AWAIT_UNTIL(all_wait_for_more(self->clients));
        }
        /* Silence follows the first, and the second a trickle that runs through the recall. */
        for (self->round = 0; self->pool->issued > BELAY__FIRST_BUFFERS; self->round++) {
            if (self->burst)
                send_message(&self->clients[self->round % CLIENTS]);
            BELAY_AWAIT(belay_sleep(self->burst ? BELAY_US(100) : BELAY_MS(100)));
        }
        EXPECT_EQ(count_resident_buffers(self->pool), 0);
    }
    AWAIT_UNTIL(all_wait_for_more(self->clients));
    belay_group_cancel(&self->readers);
    BELAY_END;
}

TEST(the_receive_pool_shrinks_after_each_burst_and_loses_no_byte)
{
    static struct client clients[CLIENTS];

    need_descriptors(2 * CLIENTS + 64);
    for (int i = 0; i < CLIENTS; i++)
        clients[i].link = link_over_unix();
    EXPECT_RUNS(listening(1), two_bursts, .clients = clients);
    for (int i = 0; i < CLIENTS; i++)
        link_close(&clients[i].link);
}
