/*
 * The soak: lanes of traffic that are cancelled again and again, and books that must balance.
 *
 *   soak.c       the command, which watches the lanes and audits the process
 *   soak_lane.c  a lane: one connection after another, each ended cleanly or by a reset
 *   soak_bout.c  a bout: a few tasks on the lane's connection and channel, and one cancel
 */
#ifndef BENCH_SOAK_H
#define BENCH_SOAK_H

#include <belay.h>
#include <stdatomic.h>

enum {
    SOAK_PERMITS = 4,
    SOAK_PERIOD = 65521, /* of the bytes sent; a prime, so that a lost buffer shows */
    SOAK_LARGEST_WRITE = 1 << 20,
};

enum soak_count {
    SOAK_CANCELS, /* cancel calls and deadlines that stopped something */
    SOAK_TASKS_STARTED,
    SOAK_TASKS_ENDED,
    SOAK_TASKS_CANCELLED,
    SOAK_BYTES_SENT,
    SOAK_BYTES_RECEIVED,
    SOAK_BYTES_RESET, /* on their way when a reset came, which the receiver was told of */
    SOAK_ITEMS_SENT,
    SOAK_ITEMS_RECEIVED,
    SOAK_CONNECTIONS,
    SOAK_RESETS,
    SOAK_COUNTS,
};

/* What all lanes share. Any thread may use any of it. */
struct soak {
    atomic_bool stopping;
    belay_semaphore permits;
    atomic_int permit_holders;
    _Atomic(belay_scope *) exposed; /* a bout's scope, for whoever takes it to cancel */
    char pattern[SOAK_PERIOD + SOAK_LARGEST_WRITE];
};

/* One direction of a connection. Each position belongs to the one task that works at that end. */
struct soak_flow {
    belay_stream *from, *to;
    uint64_t sent, received;
};

struct soak_lane {
    struct soak *soak;
    _Atomic int64_t counts[SOAK_COUNTS];
    _Atomic uint64_t random;
    belay_listener *listener;
    struct soak_flow flows[2];
    belay_channel *channel; /* of the numbers from 0, in order */
};

/* Runs a lane until the soak is stopping. */
struct soak_run_lane {
    struct soak_lane *lane;
};
BELAY_DECLARE(soak_run_lane);

struct soak_bout {
    struct soak_lane *lane;
    belay_group group;
    belay_scope *scope;
    atomic_bool hit; /* the cancel stopped a task */
    int ending;
    int status;
};
BELAY_DECLARE(soak_bout);

uint64_t soak_random_below(struct soak_lane *lane, uint64_t bound);

/* A few microseconds, or now and then many. */
int64_t soak_moment_ns(struct soak_lane *lane);

/* The next bytes to send on a flow. */
const char *soak_unsent(const struct soak_lane *lane, const struct soak_flow *flow);

/* These enter bytes or an item in the books. The last two die unless it is what had to come. */
void soak_note_sent(struct soak_lane *lane, struct soak_flow *flow, int size);
void soak_note_received(struct soak_lane *lane, struct soak_flow *flow, const char *data, int size);
void soak_note_item(struct soak_lane *lane, int64_t item);

/* Exposes `scope`, which may be NULL, and cancels the one that was exposed. Takes the reference. */
void soak_expose(struct soak *soak, belay_scope *scope);

#endif
