#include "tests/sched/sync/stage.h"

#define ON_RECEIVE(channel) belay_on_receive(channel, &self->item)

SCENE(an_ordered_select_takes_the_first_ready_case_and_no_other)
{
    BELAY_BEGIN;
    OPEN(self->channel, 1);
    OPEN(self->other, 1);
    EXPECT_EQ(put(self->channel, 1), 0);
    EXPECT_EQ(put(self->other, 2), 0);
    EXPECT_CANCELLED_AT_ONCE(belay_select(&self->result, ON_RECEIVE(self->channel)));
    REPEAT(self->round, 3) {
        EXPECT_AWAIT(belay_select_ordered(&self->result, ON_RECEIVE(self->channel),
                                          ON_RECEIVE(self->other), belay_on_timeout(0)),
                     self->round);
        EXPECT_EQ(self->result, self->round < 2);
        EXPECT_EQ(self->item, self->round == 0 ? 1 : 2);
    }
    BELAY_END;
}

SCENE(a_fair_select_starves_no_ready_case)
{
    BELAY_BEGIN;
    belay_event_set(&self->event);
    REPEAT(self->round, 3000) {
        BELAY_AWAIT_INTO(self->i, belay_select(&self->result, belay_on_event(&self->event),
                                               belay_on_event(&self->event), belay_on_timeout(0)));
        self->counts[self->i]++;
    }
    REPEAT(self->i, 3)
        EXPECT_GT(self->counts[self->i], 700);
    BELAY_END;
}

SCENE(a_case_gives_its_own_error_or_end)
{
    BELAY_BEGIN;
    OPEN(self->channel, 0);
    belay_channel_close(self->channel);
    EXPECT_AWAIT(belay_select(&self->result, belay_on_send(self->channel, &self->item)), 0);
    EXPECT_EQ(self->result, -EPIPE);
    EXPECT_AWAIT(belay_select(&self->result, ON_RECEIVE(self->channel)), 0);
    EXPECT_EQ(self->result, 0);
    EXPECT_AWAIT(belay_select(&self->result, belay_on_send(self->channel, &self->start_ns)), 0);
    EXPECT_EQ(self->result, -EINVAL);
    EXPECT_AWAIT(belay_select(NULL, ON_RECEIVE(self->channel)), -EINVAL);
    EXPECT_AWAIT(belay_select_array(&self->result, self->a.cases, BELAY_MAX_SELECT_CASES + 1,
                                    BELAY_SELECT_FAIR),
                 -EINVAL);
    BELAY_END;
}

SCENE(the_earliest_timer_ends_a_select_whose_other_cases_never_happen)
{
    BELAY_BEGIN;
    OPEN(self->channel, 0);
    self->start_ns = belay_now();
    EXPECT_AWAIT(belay_select(&self->result, belay_on_timeout(BELAY_SEC(3600)), {0},
                              ON_RECEIVE(NULL), belay_on_event(NULL), belay_on_tick(NULL),
                              belay_on_timeout(BELAY_MS(2)), belay_on_timeout(BELAY_FOREVER),
                              ON_RECEIVE(self->channel), /* It cannot meet itself. */
                              belay_on_send(self->channel, &self->i)),
                 5);
    EXPECT_GE(belay_now() - self->start_ns, BELAY_MS(2));
    EXPECT_EQ(channel_waiters(self->channel), 0);
    EXPECT_AWAIT(
        belay_timeout(BELAY_US(100), belay_select_array(&self->result, NULL, 0, BELAY_SELECT_FAIR)),
        -ETIMEDOUT);
    BELAY_END;
}

/* b selects over both channels, and c waits behind it at the other one. */
#define LINE_UP()                                                       \
    do {                                                                \
        ENTER(self->b, .act = SELECT,                                   \
              .cases = {belay_on_receive(self->channel, &self->b.item), \
                        belay_on_receive(self->other, &self->b.item)}); \
        UNTIL(channel_waiters(self->other) == 1);                       \
        ENTER(self->c, .act = RECEIVE, .on = self->other);              \
        UNTIL(channel_waiters(self->other) == 2);                       \
    } while (0)

SCENE(what_was_granted_to_a_losing_case_goes_to_the_next_waiter)
{
    BELAY_BEGIN;
    OPEN(self->channel, 1);
    OPEN(self->other, 1);
    LINE_UP();
    EXPECT_EQ(put(self->other, 2), 0);
    EXPECT_EQ(put(self->channel, 1), 0);
    EXIT_WITH(self->b, 0);
    EXIT_WITH(self->c, 1);
    EXPECT_EQ(self->b.item, 1);
    EXPECT_EQ(self->c.item, 2);

    LINE_UP();
    EXPECT_EQ(put(self->other, 2), 0);
    EXPECT_EQ(put(self->channel, 1), 0);
    CANCEL(self->b);
    EXIT_WITH(self->b, BELAY_CANCELLED);
    EXIT_WITH(self->c, 1);
    EXPECT_EQ(get(self->channel), 1);
    BELAY_END;
}

SCENE(one_rendezvous_decides_a_select_even_against_a_cancel)
{
    BELAY_BEGIN;
    OPEN(self->channel, 0);
    OPEN(self->other, 0);
    LINE_UP();
    EXPECT_EQ(put(self->channel, 1), 0);
    EXPECT_EQ(put(self->other, 2), 0);
    CANCEL(self->b);
    EXIT_WITH(self->b, 0);
    EXIT_WITH(self->c, 1);
    EXPECT_EQ(self->b.item, 1);
    EXPECT_EQ(self->c.item, 2);
    BELAY_END;
}

SCENE(a_rendezvous_beats_an_earlier_case_that_is_only_granted)
{
    BELAY_BEGIN;
    OPEN(self->channel, 1);
    OPEN(self->other, 0);
    LINE_UP();
    EXPECT_EQ(put(self->channel, 1), 0);
    EXPECT_EQ(put(self->other, 2), 0);
    EXIT_WITH(self->b, 1);
    EXPECT_EQ(self->b.item, 2);
    EXPECT_EQ(get(self->channel), 1);
    belay_channel_close(self->other);
    EXIT_WITH(self->c, 0);
    BELAY_END;
}

SCENE(an_event_wakes_a_parked_select)
{
    BELAY_BEGIN;
    ENTER_RACING(self->a, .act = SELECT, .cases[1] = belay_on_event(&self->event));
    UNTIL(WAITERS(self->event) == 1);
    belay_event_set(&self->event);
    belay_event_clear(&self->event);
    EXIT_WITH(self->a, 1);
    BELAY_END;
}

/* A kind of case that only tells of readiness, and is wrong the first times. */
static int attempt_countdown(const belay_case *what)
{
    return *(int *)what->object == 0 ? 42 : BELAY_STILL_WAITING;
}

static void watch_countdown(belay_watch *watch)
{
    --*(int *)watch->what.object;
    belay_watch_wake(watch);
}

static int unwatch_countdown(belay_watch *watch, bool take)
{
    (void)watch, (void)take;
    return BELAY_STILL_WAITING;
}

static const belay_case_type countdown = {"countdown", attempt_countdown, watch_countdown,
                                          unwatch_countdown, NULL};

SCENE(a_select_starts_again_after_a_false_alarm)
{
    BELAY_BEGIN;
    self->i = 3;
    EXPECT_AWAIT(belay_select(&self->result, belay_on_event(&self->event),
                              {.type = &countdown, .object = &self->i}),
                 1);
    EXPECT_EQ(self->result, 42);
    EXPECT_EQ(WAITERS(self->event), 0);
    BELAY_END;
}

SCENE(a_select_can_have_its_most_cases)
{
    BELAY_BEGIN;
    static belay_case cases[BELAY_MAX_SELECT_CASES];
    for (int i = 0; i < BELAY_MAX_SELECT_CASES; i++)
        cases[i] = belay_on_event(&self->event);
    self->i = 1;
    cases[60000] = (belay_case){.type = &countdown, .object = &self->i};
    EXPECT_AWAIT(
        belay_select_array(&self->result, cases, BELAY_MAX_SELECT_CASES, BELAY_SELECT_FAIR), 60000);
    BELAY_END;
}

SCENE(ticks_stay_on_their_schedule_however_late_the_task_is)
{
    BELAY_BEGIN;
    self->interval = belay_every(BELAY_US(300));
    self->start_ns = self->interval.next_ns - BELAY_US(300);
    self->a.cases[0] = belay_on_tick(&self->interval);
    REPEAT(self->round, 30) {
        if (self->round % 2)
            BELAY_AWAIT_INTO(self->result, belay_interval_tick(&self->interval));
        else
            BELAY_AWAIT(belay_select_array(&self->result, self->a.cases, 1, BELAY_SELECT_FAIR));
        EXPECT_GE(self->result, 1);
        self->i += self->result;
        EXPECT_GE(belay_now(), self->start_ns + self->i * BELAY_US(300));
        EXPECT_EQ(self->interval.next_ns, self->start_ns + (self->i + 1) * BELAY_US(300));
        if (self->round % 5 == 0)
            BELAY_AWAIT(belay_sleep(BELAY_US(700)));
    }
    BELAY_END;
}

SCENE(missed_ticks_are_counted_and_a_cancelled_wait_uses_none)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_interval_tick(&self->interval), -EINVAL);
    self->interval = belay_every(BELAY_SEC(1000));
    self->start_ns = self->interval.next_ns;
    self->interval.next_ns -= BELAY_SEC(3000);
    EXPECT_CANCELLED_AT_ONCE(belay_interval_tick(&self->interval));
    EXPECT_AWAIT(belay_interval_tick(&self->interval), 3);
    EXPECT_AWAIT(belay_timeout(BELAY_US(100), belay_interval_tick(&self->interval)), -ETIMEDOUT);
    EXPECT_EQ(self->interval.next_ns, self->start_ns);

    self->interval = (belay_interval){.period_ns = 1, .next_ns = INT64_MIN};
    EXPECT_AWAIT(belay_interval_tick(&self->interval), INT32_MAX);
    BELAY_END;
}
