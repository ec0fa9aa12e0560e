/*
 * Random trees of tasks: on real threads with a plain thread that meddles, and in simulation.
 *
 * A task waits for ever only where some cancel is sure to reach it, and in most rounds nothing else
 * would end that wait. So a lost cancel or wake shows as a hang, or in simulation as a deadlock.
 */
#include "tests/support/tasks.h"

#include <belay/test.h>
#include <stdlib.h>

enum { FRAMES_PER_ROUND = 300, MAX_DEPTH = 7, STEPS = 4, SLOTS = 4, CHANNELS = 2 };

/* A scope as the test sees it. It lives in the frame that opened the scope. */
struct place {
    struct place *above;         /* NULL at a shield */
    struct nest *nest;           /* the nearest group, through shields too; may be NULL */
    int depth;                   /* of scopes */
    bool doomed;                 /* a cancel is sure to come */
    atomic_bool cancel_returned; /* set after a cancel of this scope has returned */
    atomic_int frames;           /* that were started here and have not ended */
};

struct nest {
    struct place place;
    belay_group group;
};

static atomic_int budget;
static atomic_bool round_drops; /* it ends with a grace period, so even a shield is doomed */
static atomic_long started, ended, detached;
static _Atomic(belay_scope *) slots[SLOTS]; /* handles that anyone may take */
static struct test_gate gate;
static belay_channel *channels[CHANNELS]; /* each one's index is its capacity */
static atomic_long in_transit;            /* the sum of the items sent, less those received */
static belay_mutex mutex;
static int mutex_holders; /* under `mutex` */

static int pick(int choices)
{
    return (int)test_random_below(choices);
}

static int64_t moment_ns(void)
{
    return pick(4) ? pick(40000) : pick(400000);
}

static int64_t patience_ns(const struct place *place)
{
    return place->doomed && pick(2) ? BELAY_FOREVER : moment_ns();
}

static void enter(struct place *place, struct place *above, bool doomed)
{
    place->above = above;
    place->nest = above->nest;
    place->depth = above->depth + 1;
    place->doomed = doomed || above->doomed;
}

static void check_cancels_arrived(struct place *place)
{
    for (; place; place = place->above)
        if (place->cancel_returned)
            EXPECT(belay_is_cancelled() && belay_deadline() == 0);
}

static void cancel_handle(belay_scope *handle)
{
    belay_scope_cancel_with(handle, .grace_ns = pick(4) ? 0 : moment_ns());
    EXPECT(belay_scope_is_cancelled(handle));
}

static void cancel_nest(struct nest *nest)
{
    EXPECT_EQ(belay_group_cancel_with(&nest->group, .grace_ns = pick(4) ? 0 : moment_ns()), 0);
    nest->place.cancel_returned = true;
}

static belay_scope *swap_handle(belay_scope *handle)
{
    return atomic_exchange(&slots[pick(SLOTS)], handle);
}

static void meddle_with_handle(void)
{
    belay_scope *handle = swap_handle(NULL);

    if (handle && pick(2))
        cancel_handle(handle);
    else if (handle && pick(2))
        belay_scope_cancel_with(handle, .delay_ns = moment_ns(), .grace_ns = moment_ns());
    else if (handle)
        belay_scope_set_deadline(handle, belay_now() + moment_ns());
    belay_scope_release(handle);
}

/* Takes a few random steps. */
struct wander {
    struct place *place;
    int steps;
    int status;
    int defers;
};
BELAY_DECLARE_STATIC(wander);

static struct place *admit(struct place *place)
{
    budget--;
    started++;
    place->frames++;
    return place;
}

static void dismiss(struct place *place)
{
    ended++;
    EXPECT_GE(--place->frames, 0);
}

static void spawn_into(struct nest *nest)
{
    struct place *place = admit(&nest->place);
    int error = pick(8) ? belay_spawn(&nest->group, wander, .place = place)
                        : belay_spawn_on(&nest->group, pick((int)belay_worker_count()), wander,
                                         .place = place);

    EXPECT(error != -EPERM && error != -ENOMEM);
    if (error)
        dismiss(place);
}

struct in_timeout {
    struct place *above;
    struct place place;
};

BELAY_STATIC_TASK(in_timeout)
{
    BELAY_BEGIN;
    BELAY_DEFER(EXPECT_EQ(self->place.frames, 0));
    enter(&self->place, self->above, true);
    BELAY_AWAIT(belay_timeout(moment_ns(), belay_call(wander, .place = admit(&self->place))));
    BELAY_END;
}

struct in_shield {
    struct place *above;
    struct place place;
};

BELAY_STATIC_TASK(in_shield)
{
    BELAY_BEGIN;
    BELAY_DEFER(EXPECT_EQ(self->place.frames, 0));
    enter(&self->place, self->above, false);
    self->place.above = NULL;
    /* Work outside the round, which has no nest, is out of reach of its grace period. */
    self->place.doomed = self->place.nest && round_drops;
    BELAY_AWAIT(belay_shield(belay_call(wander, .place = admit(&self->place))));
    BELAY_END;
}

struct in_handle {
    struct place *above;
    struct place place;
    belay_scope *handle;
};

BELAY_STATIC_TASK(in_handle)
{
    BELAY_BEGIN;
    self->handle = pick(2) ? swap_handle(NULL) : NULL;
    if (!self->handle)
        self->handle = pick(4) ? belay_scope_new() : belay_scope_detached();
    BELAY_DEFER(belay_scope_release(self->handle));
    BELAY_DEFER(EXPECT_EQ(self->place.frames, 0));
    belay_scope_release(swap_handle(belay_scope_retain(self->handle)));
    enter(&self->place, self->above, false);
    if (!pick(8)) {
        cancel_handle(self->handle);
        self->place.cancel_returned = true;
    }
    BELAY_AWAIT(belay_within(self->handle, belay_call(wander, .place = admit(&self->place))));
    BELAY_END;
}

struct in_group {
    struct place *above;
    struct nest nest;
    int ending;
    int children;
    int status;
};

enum { CANCEL, DEADLINE, TIMED_JOIN, JOIN, LEAVE, ENDINGS };

BELAY_STATIC_TASK(in_group)
{
    BELAY_BEGIN;
    BELAY_DEFER(EXPECT_EQ(self->nest.place.frames, 0));
    self->ending = pick(ENDINGS);
    enter(&self->nest.place, self->above, self->ending < JOIN);
    self->nest.place.nest = self->above->nest ? &self->nest : NULL;
    EXPECT_EQ(belay_group_open(&self->nest.group, .policy = pick(2) ? 0 : pick(BELAY_HEDGE + 1),
                               .limit = pick(6) ? 0 : 2, .serial = !pick(6),
                               .cancel_on_exit = !pick(6)),
              0);

    for (self->children = pick(6); self->children > 0; self->children--) {
        if (self->ending < JOIN || pick(2)) {
            spawn_into(&self->nest);
            continue;
        }
        /* A drop would unwind before the count could be put right, so this child has none. */
        BELAY_CATCH(self->status, belay_spawn_wait(&self->nest.group, test_give));
    }
    if (pick(2))
        BELAY_AWAIT(belay_call(wander, .place = admit(self->above)));

    if (self->ending == CANCEL)
        cancel_nest(&self->nest);
    if (self->ending == DEADLINE)
        EXPECT_EQ(belay_group_set_deadline(&self->nest.group, belay_now() + moment_ns()), 0);
    if (self->ending == LEAVE)
        BELAY_RETURN(0);
    if (self->ending == TIMED_JOIN)
        BELAY_OBSERVE(self->status, belay_timeout(moment_ns(), belay_join(&self->nest.group)));
    else
        BELAY_OBSERVE(self->status, belay_join(&self->nest.group));
    EXPECT_EQ(self->nest.place.frames, 0);
    BELAY_RETURN(self->status);
    BELAY_END;
}

struct on_its_own {
    struct place place;
};

BELAY_STATIC_TASK(on_its_own)
{
    BELAY_BEGIN;
    BELAY_DEFER(detached--);
    self->place.depth = MAX_DEPTH - 2;
    BELAY_AWAIT(belay_call(wander, .place = admit(&self->place)));
    BELAY_END;
}

static void detach(void)
{
    belay_scope *handle = pick(2) ? belay_scope_new() : belay_scope_detached();

    detached++;
    EXPECT_EQ(belay_scope_spawn(handle, on_its_own), 0);
    belay_scope_release(swap_handle(handle));
}

static void act(struct place *place)
{
    int action = pick(16);

    if (action < 4)
        test_gate_open(&gate);
    else if (action < 8 && place->nest && budget > 0)
        spawn_into(place->nest);
    else if (action == 8 && place->nest && place->nest->place.depth > 0)
        cancel_nest(place->nest);
    else if (action == 9)
        meddle_with_handle();
    else if (action == 10 && budget > 0)
        detach();
    else if (action == 11)
        test_compute(pick(50) ? pick(5000) : BELAY_MS(1.5));
    else
        EXPECT_GE(belay_deadline(), 0);
}

struct use_channel {
    struct place *place;
    int item;
    int result;
};

BELAY_STATIC_TASK(use_channel)
{
    BELAY_BEGIN;
    self->item = 1 + pick(1000);
    if (pick(2)) {
        BELAY_AWAIT(belay_timeout(patience_ns(self->place),
                                  belay_channel_send(channels[pick(CHANNELS)], &self->item)));
        in_transit += self->item;
        BELAY_RETURN(0);
    }
    if (pick(2))
        BELAY_AWAIT(belay_timeout(patience_ns(self->place),
                                  belay_channel_receive(channels[pick(CHANNELS)], &self->item)));
    else
        BELAY_AWAIT(
            belay_timeout(patience_ns(self->place),
                          belay_select(&self->result, belay_on_receive(channels[0], &self->item),
                                       belay_on_receive(channels[1], &self->item))));
    in_transit -= self->item;
    BELAY_END;
}

struct use_mutex {
    struct place *place;
};

BELAY_STATIC_TASK(use_mutex)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_mutex_lock(&mutex));
    EXPECT_EQ(mutex_holders++, 0);
    BELAY_DEFER(mutex_holders--; EXPECT_EQ(belay_mutex_unlock(&mutex), 0));
    BELAY_AWAIT(belay_yield());
    BELAY_END;
}

struct pause_once {
    struct place *place;
};

BELAY_STATIC_TASK(pause_once)
{
    BELAY_BEGIN;
    switch (pick(self->place->doomed ? 7 : 5)) {
    case 0:
    case 1:
        BELAY_AWAIT(belay_yield());
        break;
    case 2:
        BELAY_AWAIT(belay_sleep(moment_ns()));
        break;
    case 3:
        BELAY_AWAIT(test_gate_pass_by(&gate, belay_now() + moment_ns()));
        break;
    case 4:
        BELAY_CHECKPOINT;
        break;
    case 5:
        BELAY_AWAIT(test_gate_pass(&gate));
        break;
    default:
        BELAY_AWAIT(belay_sleep(BELAY_FOREVER));
    }
    BELAY_END;
}

static const belay_task_type *next_step(const struct place *place)
{
    static const belay_task_type *const steps[] = {
        BELAY_TASK_TYPE(pause_once), BELAY_TASK_TYPE(pause_once),  BELAY_TASK_TYPE(in_timeout),
        BELAY_TASK_TYPE(in_shield),  BELAY_TASK_TYPE(in_handle),   BELAY_TASK_TYPE(in_group),
        BELAY_TASK_TYPE(in_group),   BELAY_TASK_TYPE(use_channel), BELAY_TASK_TYPE(use_channel),
        BELAY_TASK_TYPE(use_mutex),
    };

    return steps[budget > 0 && place->depth < MAX_DEPTH ? pick(sizeof steps / sizeof *steps) : 0];
}

BELAY_STATIC_TASK(wander)
{
    BELAY_BEGIN;
    BELAY_DEFER(EXPECT_EQ(self->defers++, 1); dismiss(self->place));
    BELAY_DEFER(EXPECT_EQ(self->defers++, 0); check_cancels_arrived(self->place));
    for (self->steps = 1 + pick(STEPS); self->steps > 0; self->steps--) {
        act(self->place);
        check_cancels_arrived(self->place);
        BELAY_OBSERVE(self->status,
                      belay_call_type(next_step(self->place), &self->place, sizeof self->place));
        if (self->status == BELAY_CANCELLED)
            EXPECT(belay_is_cancelled());
        if (self->status == BELAY_CANCELLED && pick(4))
            BELAY_RETURN(BELAY_CANCELLED);
    }
    BELAY_RETURN(pick(12) ? pick(3) : -EIO);
    BELAY_FINALLY;
    if (!pick(6))
        BELAY_AWAIT(belay_shield(belay_sleep(moment_ns())));
    BELAY_END;
}

struct play_round {
    struct nest nest;
};

BELAY_STATIC_TASK(play_round)
{
    BELAY_BEGIN;
    budget = FRAMES_PER_ROUND;
    round_drops = !pick(4);
    self->nest.place = (struct place){.nest = &self->nest, .doomed = round_drops || pick(2)};
    EXPECT_EQ(belay_group_open(&self->nest.group, .policy = BELAY_SUPERVISE), 0);
    for (int i = 0; i < 8; i++)
        spawn_into(&self->nest);
    if (self->nest.place.doomed) {
        BELAY_AWAIT(belay_sleep(4 * moment_ns()));
        EXPECT_EQ(belay_group_cancel_with(&self->nest.group,
                                          .grace_ns = round_drops ? 1 + moment_ns() : 0),
                  0);
        self->nest.place.cancel_returned = true;
    }
    EXPECT_AWAIT(belay_join(&self->nest.group), 0);
    AWAIT_UNTIL(detached == 0);
    EXPECT_EQ(started, ended);
    BELAY_END;
}

struct play {
    int rounds;
};

BELAY_STATIC_TASK(play)
{
    BELAY_BEGIN;
    while (self->rounds-- > 0)
        BELAY_AWAIT(belay_call(play_round));
    BELAY_END;
}

static void *meddle(void *done)
{
    while (!*(atomic_bool *)done) {
        test_nap(moment_ns());
        meddle_with_handle();
        test_gate_open(&gate);
    }
    return NULL;
}

static void set_stage(void)
{
    gate = TEST_GATE_INIT;
    for (int i = 0; i < CHANNELS; i++)
        channels[i] = belay_channel_new(sizeof(int), i);
}

static void clear_stage(void)
{
    for (int i = 0; i < SLOTS; i++)
        belay_scope_release(atomic_exchange(&slots[i], NULL));
    for (int i = 0; i < CHANNELS; i++) {
        for (int item; belay_channel_try_receive(channels[i], &item) == 1;)
            in_transit -= item;
        belay_channel_release(channels[i]);
    }
    EXPECT_EQ(in_transit, 0);
    EXPECT_GT(ended, 1000);
    EXPECT_EQ(test_reports(BELAY_REPORT_MISUSE), 0);
}

TEST_ON_WORKERS(random_programs_end_and_clean_up)
{
    static atomic_bool done;

    set_stage();
    pthread_t meddler = test_start_thread(meddle, &done);
    TEST_RUN(play, .rounds = test_rounds(150));
    done = true;
    test_join_thread(meddler);
    clear_stage();
}

TEST(random_programs_end_and_clean_up_in_simulation)
{
    const belay_config *config = test_config(1);
    belay_simulation simulation = {.on_error = config->on_error, .context = config->error_context};
    int rounds = test_rounds(50);
    /* A simulation ignores the driver, so the run for each driver takes other seeds. */
    size_t salt = strlen(getenv("BELAY_DRIVER") ?: "");

    for (int run = 0; run < test_rounds(8); run++) {
        simulation.seed = test_random() + salt;
        set_stage();
        EXPECT_EQ(belay_simulate(&simulation, play, .rounds = rounds), 0);
        clear_stage();
    }
}
