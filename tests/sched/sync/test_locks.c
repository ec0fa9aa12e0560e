#include "tests/sched/sync/stage.h"

static void expect_free(belay_mutex *mutex)
{
    EXPECT_EQ(belay_mutex_try_lock(mutex), 0);
    EXPECT_EQ(belay_mutex_unlock(mutex), 0);
}

SCENE(a_cancelled_scope_takes_no_free_lock)
{
    BELAY_BEGIN;
    belay_semaphore_add(&self->semaphore, 1);
    EXPECT_CANCELLED_AT_ONCE(belay_mutex_lock(&self->mutex));
    EXPECT_CANCELLED_AT_ONCE(belay_rwlock_read(&self->rwlock));
    EXPECT_CANCELLED_AT_ONCE(belay_rwlock_write(&self->rwlock));
    EXPECT_CANCELLED_AT_ONCE(belay_semaphore_acquire(&self->semaphore, 1));
    expect_free(&self->mutex);
    EXPECT_EQ(belay_rwlock_try_write(&self->rwlock), 0);
    EXPECT_EQ(belay_semaphore_available(&self->semaphore), 1);
    BELAY_END;
}

/* The director holds the mutex, with b and then c in line. */
#define LINE_UP_AT_MUTEX(enter)                          \
    do {                                                 \
        EXPECT_AWAIT(belay_mutex_lock(&self->mutex), 0); \
        enter(self->b, .act = LOCK, .on = &self->mutex); \
        UNTIL(WAITERS(self->mutex) == 1);                \
        enter(self->c, .act = LOCK, .on = &self->mutex); \
        UNTIL(WAITERS(self->mutex) == 2);                \
    } while (0)

SCENE(a_mutex_goes_to_waiters_in_order_and_nobody_overtakes)
{
    BELAY_BEGIN;
    LINE_UP_AT_MUTEX(ENTER);
    belay_mutex_unlock(&self->mutex);
    EXPECT_EQ(belay_mutex_try_lock(&self->mutex), -EAGAIN);
    EXPECT(!belay_mutex_is_held(&self->mutex));
    EXPECT_GETS(self->b, 0);
    EXPECT_EQ(WAITERS(self->mutex), 1);
    EXIT(self->b);
    EXIT_WITH(self->c, 0);
    expect_free(&self->mutex);
    BELAY_END;
}

SCENE(a_mutex_handed_to_a_cancelled_waiter_goes_to_the_next)
{
    BELAY_BEGIN;
    REPEAT(self->round, 20) {
        LINE_UP_AT_MUTEX(ENTER);
        RACE(belay_mutex_unlock(&self->mutex), CANCEL(self->b));
        EXPECT_GETS(self->b, BELAY_CANCELLED);
        EXIT_WITH(self->c, 0);
        EXIT(self->b);
    }
    BELAY_END;
}

SCENE(a_cancel_racing_with_an_unlock_leaves_one_owner)
{
    BELAY_BEGIN;
    REPEAT(self->round, RACES) {
        LINE_UP_AT_MUTEX(ENTER_RACING);
        RACE(belay_mutex_unlock(&self->mutex), CANCEL(self->b));
        BELAY_AWAIT(belay_event_wait(&self->b.waited));
        if (self->b.status == 0)
            EXPECT_EQ(WAITERS(self->mutex), 1);
        else
            EXPECT_GETS(self->c, 0);
        EXPECT_EQ(belay_mutex_try_lock(&self->mutex), -EAGAIN);
        EXIT(self->b);
        EXIT_WITH(self->c, 0);
    }
    BELAY_END;
}

struct hold_until_cancelled {
    belay_mutex *mutex;
    belay_event *locked;
};

BELAY_STATIC_TASK(hold_until_cancelled)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_mutex_lock(self->mutex));
    BELAY_DEFER(belay_mutex_unlock(self->mutex));
    belay_event_set(self->locked);
    BELAY_AWAIT(belay_sleep(BELAY_FOREVER));
    BELAY_END;
}

SCENE(a_cancelled_owner_unlocks_cleanly_in_its_defer)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, hold_until_cancelled, &self->mutex, &self->event));
    BELAY_AWAIT(belay_event_wait(&self->event));
    ENTER_RACING(self->b, .act = LOCK, .on = &self->mutex);
    UNTIL(WAITERS(self->mutex) == 1);
    belay_group_cancel(&self->group);
    EXIT_WITH(self->b, 0);
    BELAY_END;
}

SCENE(only_the_next_owner_is_told_of_a_task_that_ended_with_the_mutex)
{
    BELAY_BEGIN;
    ENTER(self->a, .act = LOCK, .on = &self->mutex, .habit = NEVER_RELEASES);
    EXIT_WITH(self->a, 0);
    EXPECT_EQ(belay_mutex_try_lock(&self->mutex), BELAY_POISONED);
    belay_mutex_unlock(&self->mutex);
    expect_free(&self->mutex);
    BELAY_END;
}

SCENE(a_dropped_owner_poisons_the_mutex_whether_or_not_a_defer_unlocks_it)
{
    BELAY_BEGIN;
    REPEAT(self->round, 2) {
        ENTER_RACING(self->a, .act = LOCK, .on = &self->mutex,
                     .habit = self->round ? DEFERS : RELEASES);
        EXPECT_GETS(self->a, 0);
        ENTER_RACING(self->b, .act = LOCK, .on = &self->mutex);
        UNTIL(WAITERS(self->mutex) == 1);
        DROP(self->a);
        EXIT_WITH(self->b, BELAY_POISONED);
        expect_free(&self->mutex);
    }
    BELAY_END;
}

SCENE(poison_passes_over_a_cancelled_waiter)
{
    BELAY_BEGIN;
    ENTER(self->a, .act = LOCK, .on = &self->mutex, .habit = NEVER_RELEASES);
    EXPECT_GETS(self->a, 0);
    ENTER(self->b, .act = LOCK, .on = &self->mutex);
    UNTIL(WAITERS(self->mutex) == 1);
    CANCEL(self->b);
    EXIT(self->a);
    EXIT_WITH(self->b, BELAY_CANCELLED);
    EXPECT_AWAIT(belay_mutex_lock(&self->mutex), BELAY_POISONED);
    BELAY_END;
}

SCENE(misusing_a_lock_gives_an_error_and_changes_nothing)
{
    BELAY_BEGIN;
    ENTER(self->a, .act = LOCK, .on = &self->mutex);
    EXPECT_GETS(self->a, 0);
    EXPECT_EQ(belay_mutex_unlock(&self->mutex), -EPERM);
    EXPECT_EQ(belay_semaphore_release(&self->semaphore), -EPERM);
    EXPECT_AWAIT(belay_condition_wait(&self->condition, &self->mutex), -EPERM);
    EXPECT_EQ(test_reports(BELAY_REPORT_MISUSE), 3);
    EXPECT_EQ(belay_mutex_try_lock(&self->mutex), -EAGAIN);
    EXIT(self->a);

    EXPECT_AWAIT(belay_mutex_lock(&self->mutex), 0);
    EXPECT_AWAIT(belay_mutex_lock(&self->mutex), -EDEADLK);
    EXPECT_AWAIT(belay_rwlock_read(&self->rwlock), 0);
    EXPECT_AWAIT(belay_rwlock_write(&self->rwlock), -EDEADLK);
    BELAY_END;
}

TEST(a_plain_thread_cannot_own_a_lock)
{
    belay_mutex mutex = {0};

    EXPECT_EQ(belay_mutex_try_lock(&mutex), -EPERM);
    EXPECT_EQ(belay_mutex_unlock(&mutex), -EPERM);
    EXPECT(!belay_mutex_is_held(&mutex));
}

/* A reader holds the lock, with a writer b and then a reader c in line. */
#define LINE_UP_AT_RWLOCK()                                \
    do {                                                   \
        EXPECT_AWAIT(belay_rwlock_read(&self->rwlock), 0); \
        ENTER(self->b, .act = WRITE, .on = &self->rwlock); \
        UNTIL(WAITERS(self->rwlock) == 1);                 \
        ENTER(self->c, .act = READ, .on = &self->rwlock);  \
        UNTIL(WAITERS(self->rwlock) == 2);                 \
    } while (0)

SCENE(a_waiting_writer_holds_up_later_readers)
{
    BELAY_BEGIN;
    LINE_UP_AT_RWLOCK();
    belay_rwlock_unlock(&self->rwlock);
    EXPECT_GETS(self->b, 0);
    EXPECT_EQ(WAITERS(self->rwlock), 1);
    EXIT(self->b);
    EXPECT_GETS(self->c, 0);
    EXPECT_EQ(belay_rwlock_try_write(&self->rwlock), -EAGAIN);
    EXPECT_EQ(belay_rwlock_try_read(&self->rwlock), 0);
    EXIT(self->c);
    BELAY_END;
}

SCENE(cancelling_a_waiting_writer_lets_the_readers_in)
{
    BELAY_BEGIN;
    LINE_UP_AT_RWLOCK();
    CANCEL(self->b);
    EXIT_WITH(self->c, 0);
    EXIT_WITH(self->b, BELAY_CANCELLED);
    BELAY_END;
}

SCENE(only_a_writer_poisons_and_only_a_writer_repairs)
{
    BELAY_BEGIN;
    ENTER(self->a, .act = READ, .on = &self->rwlock, .habit = NEVER_RELEASES);
    EXIT_WITH(self->a, 0);
    ENTER(self->a, .act = WRITE, .on = &self->rwlock, .habit = NEVER_RELEASES);
    EXIT_WITH(self->a, 0);
    REPEAT(self->round, 3) {
        ENTER(self->a, .act = self->round < 2 ? READ : WRITE, .on = &self->rwlock);
        EXIT_WITH(self->a, BELAY_POISONED);
    }
    EXPECT_AWAIT(belay_rwlock_read(&self->rwlock), 0);
    BELAY_END;
}

/* With one permit free, b waits for three and then c for one. */
#define LINE_UP_AT_SEMAPHORE(enter)                                        \
    do {                                                                   \
        self->semaphore = (belay_semaphore){0};                            \
        belay_semaphore_add(&self->semaphore, 1);                          \
        enter(self->b, .act = ACQUIRE, .on = &self->semaphore, .item = 3); \
        UNTIL(WAITERS(self->semaphore) == 1);                              \
        enter(self->c, .act = ACQUIRE, .on = &self->semaphore, .item = 1); \
        UNTIL(WAITERS(self->semaphore) == 2);                              \
    } while (0)

SCENE(cancelling_a_large_demand_lets_a_small_one_through)
{
    BELAY_BEGIN;
    LINE_UP_AT_SEMAPHORE(ENTER);
    EXPECT_EQ(belay_semaphore_try_acquire(&self->semaphore, 1), -EAGAIN);
    CANCEL(self->b);
    EXIT_WITH(self->c, 0);
    EXIT_WITH(self->b, BELAY_CANCELLED);
    EXPECT_EQ(belay_semaphore_available(&self->semaphore), 1);
    BELAY_END;
}

SCENE(permits_granted_to_a_cancelled_wait_are_passed_on)
{
    BELAY_BEGIN;
    LINE_UP_AT_SEMAPHORE(ENTER);
    belay_semaphore_add(&self->semaphore, 2);
    EXPECT_EQ(belay_semaphore_available(&self->semaphore), 0);
    CANCEL(self->b);
    EXPECT_GETS(self->c, 0);
    EXPECT_EQ(belay_semaphore_available(&self->semaphore), 2);
    EXIT_WITH(self->b, BELAY_CANCELLED);
    EXIT(self->c);
    BELAY_END;
}

SCENE(a_cancel_racing_with_a_grant_keeps_the_total_of_permits)
{
    BELAY_BEGIN;
    REPEAT(self->round, RACES) {
        LINE_UP_AT_SEMAPHORE(ENTER_RACING);
        RACE(belay_semaphore_add(&self->semaphore, 2), CANCEL(self->b));
        EXIT(self->b);
        EXIT_WITH(self->c, 0);
        EXPECT_EQ(belay_semaphore_available(&self->semaphore), 3);
    }
    BELAY_END;
}

SCENE(permits_come_back_unless_they_are_forgotten)
{
    BELAY_BEGIN;
    belay_semaphore_add(&self->semaphore, 7);
    ENTER(self->a, .act = ACQUIRE, .on = &self->semaphore, .item = 7, .habit = NEVER_RELEASES);
    EXIT_WITH(self->a, 0);
    ENTER(self->a, .act = ACQUIRE, .on = &self->semaphore, .item = 7);
    EXPECT_GETS(self->a, 0);
    DROP(self->a);

    EXPECT_AWAIT(belay_semaphore_acquire(&self->semaphore, 4), 0);
    EXPECT_AWAIT(belay_semaphore_acquire(&self->semaphore, 2), 0);
    EXPECT_EQ(belay_semaphore_forget(&self->semaphore), 0);
    EXPECT_EQ(belay_semaphore_available(&self->semaphore), 1);
    EXPECT_EQ(belay_semaphore_release(&self->semaphore), 0);
    EXPECT_EQ(belay_semaphore_available(&self->semaphore), 5);
    BELAY_END;
}

/* Writers keep the two halves equal except while they hold the lock, across an await. */
struct ledger {
    belay_rwlock lock;
    int halves[2];
    atomic_int writes;
    belay_semaphore finished;
};

struct use_ledger {
    struct ledger *ledger;
    int round, status;
    bool writes;
};

BELAY_STATIC_TASK(use_ledger)
{
    BELAY_BEGIN;
    REPEAT(self->round, RACES / 2) {
        self->writes = test_random_below(2);
        BELAY_CATCH(self->status,
                    belay_timeout(BELAY_US(test_random_below(50)),
                                  self->writes ? belay_rwlock_write(&self->ledger->lock)
                                               : belay_rwlock_read(&self->ledger->lock)));
        if (self->status == -ETIMEDOUT)
            continue;
        EXPECT_EQ(self->status, 0);
        EXPECT_EQ(self->ledger->halves[0], self->ledger->halves[1]);
        if (self->writes)
            self->ledger->halves[0]++;
        BELAY_AWAIT(belay_yield());
        if (self->writes)
            self->ledger->halves[1]++;
        atomic_fetch_add_explicit(&self->ledger->writes, self->writes, memory_order_relaxed);
        belay_rwlock_unlock(&self->ledger->lock);
    }
    belay_semaphore_add(&self->ledger->finished, 1);
    BELAY_END;
}

struct audit_ledger {
    struct ledger *ledger;
    unsigned users;
};

BELAY_STATIC_TASK(audit_ledger)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_semaphore_acquire(&self->ledger->finished, self->users));
    EXPECT_EQ(belay_rwlock_try_write(&self->ledger->lock), 0);
    EXPECT_GT(self->ledger->writes, 0);
    EXPECT_EQ(self->ledger->halves[1], self->ledger->writes);
    BELAY_END;
}

TEST_ON_WORKERS(a_lock_excludes_the_tasks_of_two_runtimes_amid_timeouts)
{
    enum { USERS = 8 };
    static struct ledger ledger;
    belay_config config = {.workers = (unsigned)workers};
    belay_runtime *runtimes[2];

    for (int i = 0; i < 2; i++)
        EXPECT_EQ(belay_runtime_start(&runtimes[i], &config), 0);
    for (int i = 0; i < USERS; i++)
        EXPECT_EQ(belay_runtime_spawn(runtimes[i % 2], use_ledger, .ledger = &ledger), 0);
    EXPECT_EQ(belay_run(&config, audit_ledger, &ledger, USERS), 0);
    for (int i = 0; i < 2; i++)
        EXPECT_EQ(belay_runtime_stop(runtimes[i], BELAY_FOREVER), 0);
}

struct lock_a_local {
    int unused;
};

BELAY_STATIC_TASK(lock_a_local)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_mutex_lock(&(belay_mutex){0})); /* belay-check: allow */
    BELAY_END;
}

TEST_ABORTS(a_mutex_on_the_c_stack_stops_the_program, "test_locks.c")
{
    belay_run(NULL, lock_a_local);
}
