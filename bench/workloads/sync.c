/* Locks, semaphores, events and conditions. */
#include "bench/workloads/catalogue.h"
#include "bench/workloads/share.h"
#include "bench/workloads/victims.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { PERMITS = 4, READS_PER_WRITE = 15 };

/* A round, and what its tasks contend for. */
struct contest {
    struct trial *trial;
    belay_mutex mutex;
    belay_rwlock rwlock;
    belay_semaphore semaphore;
    belay_condition changed;
    int64_t guarded;   /* Under the mutex or the rwlock. */
    atomic_int inside; /* Tasks that hold a permit, or that are taking turns. */
};

BELAY_STATIC_TASK(contest)
{
    BELAY_BEGIN;
    belay_semaphore_add(&self->semaphore, PERMITS);
    BELAY_AWAIT(belay_call(share_out, .trial = self->trial, .common = self));
    BELAY_END;
}

static struct contest *contest_of(const struct share *share)
{
    return share->common;
}

/* Each draws a number under the lock, so the sum is right only if no two held it at once. */
struct locker {
    struct share share;
};

BELAY_STATIC_TASK(locker)
{
    BELAY_BEGIN;
    while (next_item(&self->share)) {
        BELAY_AWAIT(belay_mutex_lock(&contest_of(&self->share)->mutex));
        self->share.sum += contest_of(&self->share)->guarded++;
        BELAY_CHECK(belay_mutex_unlock(&contest_of(&self->share)->mutex));
    }
    BELAY_END;
}

struct holder {
    struct share share;
};

BELAY_STATIC_TASK(holder)
{
    BELAY_BEGIN;
    while (next_item(&self->share)) {
        BELAY_AWAIT(belay_mutex_lock(&contest_of(&self->share)->mutex));
        self->share.sum += contest_of(&self->share)->guarded;
        BELAY_AWAIT(belay_yield());
        contest_of(&self->share)->guarded++;
        BELAY_CHECK(belay_mutex_unlock(&contest_of(&self->share)->mutex));
    }
    BELAY_END;
}

struct reader {
    struct share share;
};

/* A writer makes the guarded value 1 for a moment, which no reader may see. */
BELAY_STATIC_TASK(reader)
{
    BELAY_BEGIN;
    while (next_item(&self->share)) {
        if (self->share.item % (READS_PER_WRITE + 1) == 0) {
            BELAY_AWAIT(belay_rwlock_write(&contest_of(&self->share)->rwlock));
            *(volatile int64_t *)&contest_of(&self->share)->guarded = 1;
            *(volatile int64_t *)&contest_of(&self->share)->guarded = 0;
        } else {
            BELAY_AWAIT(belay_rwlock_read(&contest_of(&self->share)->rwlock));
        }
        self->share.sum += self->share.item + contest_of(&self->share)->guarded;
        BELAY_CHECK(belay_rwlock_unlock(&contest_of(&self->share)->rwlock));
    }
    BELAY_END;
}

struct entrant {
    struct share share;
};

BELAY_STATIC_TASK(entrant)
{
    BELAY_BEGIN;
    while (next_item(&self->share)) {
        BELAY_AWAIT(belay_semaphore_acquire(&contest_of(&self->share)->semaphore, 1));
        check(++contest_of(&self->share)->inside <= PERMITS, "too many tasks held a permit");
        BELAY_AWAIT(belay_yield());
        contest_of(&self->share)->inside--;
        self->share.sum += self->share.item;
        BELAY_CHECK(belay_semaphore_release(&contest_of(&self->share)->semaphore));
    }
    BELAY_END;
}

/* The tasks draw numbers by turns: nobody takes two in a row while another still wants one. */
struct turn_taker {
    struct share share;
    int64_t drawn;
};

static bool must_wait(const struct turn_taker *taker)
{
    const struct contest *contest = contest_of(&taker->share);

    return contest->guarded > 0 && contest->guarded == taker->drawn && contest->inside > 1;
}

BELAY_STATIC_TASK(turn_taker)
{
    BELAY_BEGIN;
    contest_of(&self->share)->inside++;
    BELAY_AWAIT(belay_yield());
    BELAY_AWAIT(belay_mutex_lock(&contest_of(&self->share)->mutex));
    while (next_item(&self->share)) {
        while (must_wait(self))
            BELAY_AWAIT(belay_condition_wait(&contest_of(&self->share)->changed,
                                             &contest_of(&self->share)->mutex));
        self->share.sum += contest_of(&self->share)->guarded++;
        self->drawn = contest_of(&self->share)->guarded;
        belay_condition_notify_one(&contest_of(&self->share)->changed);
    }
    contest_of(&self->share)->inside--;
    belay_condition_notify_all(&contest_of(&self->share)->changed);
    BELAY_CHECK(belay_mutex_unlock(&contest_of(&self->share)->mutex));
    BELAY_END;
}

struct listener {
    belay_event *event;
    uint8_t *slot;
};

BELAY_STATIC_TASK(listener)
{
    BELAY_BEGIN;
    note_start();
    BELAY_AWAIT(belay_event_wait(self->event));
    ++*self->slot;
    BELAY_END;
}

struct broadcast {
    struct trial *trial;
    belay_event event;
    belay_group listeners;
    uint8_t *slots;
};

BELAY_STATIC_TASK(broadcast)
{
    BELAY_BEGIN;
    self->slots = allocated(calloc((size_t)self->trial->items, 1));
    BELAY_DEFER(free(self->slots));
    expect_starts((size_t)self->trial->items);
    for (int64_t i = 0; i < self->trial->items; i++)
        must(
            belay_spawn(&self->listeners, listener, .event = &self->event, .slot = &self->slots[i]),
            "spawn");
    BELAY_AWAIT(belay_call(until_parked));
    slots_check_untouched(self->slots, (size_t)self->trial->items);
    stopwatch_restart(self->trial);
    belay_event_set(&self->event);
    BELAY_AWAIT(belay_join(&self->listeners));
    stopwatch_stop(self->trial);
    slots_check_and_clear(self->slots, (size_t)self->trial->items);
    BELAY_END;
}

const struct workload sync_workloads[] = {
    {"mutex", "Lock and unlock, by 8 tasks", SHARED(contest, locker, 1000000, 8)},
    {"mutex-held", "The same, with a yield between", SHARED(contest, holder, 200000, 8)},
    {"rwlock", "Lock and unlock, by 8 tasks; 1 in 16 writes", SHARED(contest, reader, 1000000, 8)},
    {"semaphore", "Hold one of 4 permits over a yield, by 16 tasks",
     SHARED(contest, entrant, 200000, 16)},
    {"condition", "Notify and wait, by 2 tasks in turn", SHARED(contest, turn_taker, 200000, 2)},
    {"event", "Wake and join one of N tasks that wait for one event", TIME_PER_ITEM,
     .round = BELAY_TASK_TYPE(broadcast), .n = 10000},
    {0},
};
