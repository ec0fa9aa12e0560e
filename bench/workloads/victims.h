/*
 * Tasks that wait to be cancelled. Each has a byte, its slot, to which its cleanup adds 1, so that
 * a cleanup that is skipped or repeated shows.
 */
#ifndef BENCH_WORKLOADS_VICTIMS_H
#define BENCH_WORKLOADS_VICTIMS_H

#include "bench/workloads/loopback.h"

#define HOUR_NS BELAY_SEC(3600)

enum victim_wait { WAIT_SLEEP, WAIT_TIMEOUT, WAIT_YIELD, WAIT_CHANNEL, WAIT_EVENT, WAIT_SOCKET };

/* Their names, for --wait. */
extern const char *const victim_waits[];

/* A number of victims, and what they wait on. Any range of them can be spawned, again and again. */
struct victims {
    size_t count;
    enum victim_wait wait;
    int64_t depth;
    int64_t cleanup_ns;
    uint8_t *slots;
    belay_channel *channel;         /* They share it, and nothing is ever sent. */
    belay_event event;              /* They share it, and it is never set. */
    struct connection *connections; /* One for each, if they wait on sockets. */
};

/* The caller's victims_free() follows, once they have ended. */
struct victims victims_new(const struct parameters *parameters, size_t count);
void victims_free(struct victims *victims);

void victims_spawn(struct victims *victims, belay_group *group, size_t first, size_t count);

/* Objects to more victims, counting their chains, than memory can be expected to hold. */
const char *victims_objection(const struct parameters *parameters, int64_t count);

/* The plainest victim, whose frame is 8 bytes. */
struct sleeper {
    uint8_t *slot;
};
BELAY_DECLARE(sleeper);

/* A task calls note_start() before it waits, and its spawner expect_starts() before it spawns. */
void expect_starts(size_t count);
void note_start(void);

/* Waits until all the expected tasks have started, and have had a moment to park. */
struct until_parked {
    char unused;
};
BELAY_DECLARE(until_parked);

bool slots_are(const uint8_t *slots, size_t count, uint8_t value);
void slots_check_untouched(const uint8_t *slots, size_t count);
void slots_check_and_clear(uint8_t *slots, size_t count);

#endif
