/*
 * The soak: traffic that is cancelled again and again, and counts of it that must balance.
 *
 *   command.c  starts the pairs, polls them for a hang, and checks the counts at the end
 *   pair.c     a pair of sockets, connected again and again, and closed cleanly or by a reset
 *   round.c    a round: a few tasks on a pair's connection and channel, and one cancel
 */
#ifndef BENCH_SOAK_SOAK_H
#define BENCH_SOAK_SOAK_H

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

/* What all pairs share. Any thread may use any of it. */
struct soak {
    atomic_bool stopping;
    belay_semaphore permits;
    atomic_int permit_holders;
    _Atomic(belay_scope *) target; /* a round's scope, for whoever takes it to cancel */
    char pattern[SOAK_PERIOD + SOAK_LARGEST_WRITE];
};

/* One direction of a connection. Each position belongs to the one task that works at that end. */
struct soak_flow {
    belay_stream *from, *to;
    uint64_t sent, received;
};

struct soak_pair {
    struct soak *soak;
    _Atomic int64_t counts[SOAK_COUNTS];
    _Atomic uint64_t random;
    belay_listener *listener;
    struct soak_flow flows[2];
    belay_channel *channel; /* of the numbers from 0, in order */
};

/* Runs a pair until the soak is stopping. */
struct soak_run_pair {
    struct soak_pair *pair;
};
BELAY_DECLARE(soak_run_pair);

struct soak_round {
    struct soak_pair *pair;
    belay_group group;
    belay_scope *scope;
    atomic_bool hit; /* the cancel stopped a task */
    int ending;
    int status;
};
BELAY_DECLARE(soak_round);

uint64_t soak_random_below(struct soak_pair *pair, uint64_t bound);

/* A few microseconds, or now and then many. */
int64_t soak_moment_ns(struct soak_pair *pair);

/* The next bytes to send on a flow. */
const char *soak_unsent(const struct soak_pair *pair, const struct soak_flow *flow);

/* These count bytes or an item. The last two die unless it is what was sent next. */
void soak_note_sent(struct soak_pair *pair, struct soak_flow *flow, int size);
void soak_note_received(struct soak_pair *pair, struct soak_flow *flow, const char *data, int size);
void soak_note_item(struct soak_pair *pair, int64_t item);

/* Cancels the target, and makes `scope`, which may be NULL, the next. Takes the reference. */
void soak_swap_target(struct soak *soak, belay_scope *scope);

#endif
