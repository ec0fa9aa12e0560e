#include "bench/workloads/victims.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

const char *const victim_waits[] = {[WAIT_SLEEP] = "sleep",
                                    [WAIT_TIMEOUT] = "timeout",
                                    [WAIT_YIELD] = "yield",
                                    [WAIT_CHANNEL] = "channel",
                                    [WAIT_EVENT] = "event",
                                    [WAIT_SOCKET] = "socket",
                                    NULL};

/* Relaxed throughout: it publishes nothing, since a cancel and a join come before any check. */
static atomic_llong unstarted;

void expect_starts(size_t count)
{
    atomic_fetch_add_explicit(&unstarted, (long long)count, memory_order_relaxed);
}

void note_start(void)
{
    check(atomic_fetch_sub_explicit(&unstarted, 1, memory_order_relaxed) > 0,
          "too many tasks started");
}

BELAY_TASK(until_parked)
{
    BELAY_BEGIN;
    while (atomic_load_explicit(&unstarted, memory_order_relaxed) > 0)
        BELAY_AWAIT(belay_sleep(BELAY_MS(1)));
    BELAY_AWAIT(belay_sleep(BELAY_MS(1)));
    BELAY_END;
}

bool slots_are(const uint8_t *slots, size_t count, uint8_t value)
{
    return slots[0] == value && memcmp(slots, slots + 1, count - 1) == 0;
}

void slots_check_untouched(const uint8_t *slots, size_t count)
{
    check(slots_are(slots, count, 0), "a task ended before the cancel");
}

void slots_check_and_clear(uint8_t *slots, size_t count)
{
    check(slots_are(slots, count, 1), "a cleanup did not run exactly once");
    memset(slots, 0, count);
}

BELAY_TASK(sleeper)
{
    BELAY_BEGIN;
    BELAY_DEFER(++*self->slot);
    note_start();
    BELAY_AWAIT(belay_sleep(HOUR_NS));
    BELAY_END;
}

struct victim {
    struct victims *victims;
    size_t index;
    char byte;
};

static void clean_up(const struct victim *victim)
{
    if (victim->victims->cleanup_ns > 0)
        spin_for(victim->victims->cleanup_ns);
    victim->victims->slots[victim->index]++;
}

BELAY_STATIC_TASK(victim)
{
    BELAY_BEGIN;
    BELAY_DEFER(clean_up(self));
    note_start();
    switch (self->victims->wait) {
    case WAIT_SLEEP:
        BELAY_AWAIT(belay_sleep(HOUR_NS));
        break;
    case WAIT_TIMEOUT:
        BELAY_AWAIT(belay_timeout(HOUR_NS, belay_sleep(BELAY_FOREVER)));
        break;
    case WAIT_YIELD:
        for (;;)
            BELAY_AWAIT(belay_yield());
    case WAIT_CHANNEL:
        BELAY_AWAIT(belay_channel_receive(self->victims->channel, &self->byte));
        break;
    case WAIT_EVENT:
        BELAY_AWAIT(belay_event_wait(&self->victims->event));
        break;
    case WAIT_SOCKET:
        BELAY_AWAIT(belay_read(self->victims->connections[self->index].near, &self->byte, 1));
        break;
    }
    die("check failed: a victim's wait ended without a cancel");
    BELAY_END;
}

/* A task that has one child, and `depth` tasks in its chain with itself. */
struct ancestor {
    struct victims *victims;
    size_t index;
    int64_t depth;
    belay_group child;
};

static void spawn_chain(struct victims *victims, belay_group *group, size_t index, int64_t depth);

BELAY_STATIC_TASK(ancestor)
{
    BELAY_BEGIN;
    spawn_chain(self->victims, &self->child, self->index, self->depth - 1);
    BELAY_AWAIT(belay_join(&self->child));
    BELAY_END;
}

static void spawn_chain(struct victims *victims, belay_group *group, size_t index, int64_t depth)
{
    if (depth > 1)
        must(belay_spawn(group, ancestor, .victims = victims, .index = index, .depth = depth),
             "spawn");
    else if (victims->wait == WAIT_SLEEP && victims->cleanup_ns == 0)
        must(belay_spawn(group, sleeper, .slot = &victims->slots[index]), "spawn");
    else
        must(belay_spawn(group, victim, .victims = victims, .index = index), "spawn");
}

void victims_spawn(struct victims *victims, belay_group *group, size_t first, size_t count)
{
    expect_starts(count);
    for (size_t i = first; i < first + count; i++)
        spawn_chain(victims, group, i, victims->depth);
}

struct victims victims_new(const struct parameters *parameters, size_t count)
{
    return (struct victims){.count = count,
                            .wait = parameters->wait,
                            .depth = parameters->depth,
                            .cleanup_ns = parameters->cleanup_ns,
                            .slots = allocated(calloc(count, 1)),
                            .channel = allocated(belay_channel_new(1, 1)),
                            .connections =
                                parameters->wait == WAIT_SOCKET ? connections_open(count) : NULL};
}

void victims_free(struct victims *victims)
{
    if (victims->connections)
        connections_close(victims->connections, victims->count);
    belay_channel_release(victims->channel);
    free(victims->slots);
}

const char *victims_objection(const struct parameters *parameters, int64_t count)
{
    return count * parameters->depth > 20000000 ? "that is more than 20M tasks at once" : NULL;
}
