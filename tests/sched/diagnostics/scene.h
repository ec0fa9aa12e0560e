/* A tree with one of everything that a dump can show. It stands still once it has SCENE_TASKS. */
#ifndef TESTS_SCHED_DIAGNOSTICS_SCENE_H
#define TESTS_SCHED_DIAGNOSTICS_SCENE_H

#include <belay.h>

enum { SCENE_SLEEPERS = 100, SCENE_TASKS = SCENE_SLEEPERS + 4 };

static belay_mutex scene_mutex;
static belay_event scene_end;
static void tidy(const char *what)
{
    (void)what;
}

struct doze {
    char unused;
};

BELAY_STATIC_TASK(doze)
{
    BELAY_BEGIN;
    BELAY_DEFER(tidy("bed"));
    BELAY_AWAIT(belay_sleep(BELAY_SEC(3600)));
    BELAY_END;
}

struct sleeper {
    char unused;
};

BELAY_STATIC_TASK(sleeper)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_timeout(BELAY_SEC(7200), belay_call(doze)));
    BELAY_END;
}

struct stubborn {
    char unused;
};

BELAY_STATIC_TASK(stubborn)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_shield(belay_event_wait(&scene_end)));
    BELAY_END;
}

struct contender {
    belay_scope *handle;
};

BELAY_STATIC_TASK(contender)
{
    BELAY_BEGIN;
    self->handle = belay_scope_new();
    BELAY_DEFER(belay_scope_release(self->handle));
    belay_scope_set_deadline(self->handle, belay_now() + BELAY_SEC(3600));
    BELAY_AWAIT(belay_within(self->handle, belay_mutex_lock(&scene_mutex)));
    belay_mutex_unlock(&scene_mutex);
    BELAY_END;
}

struct quitter {
    belay_group group;
};

BELAY_STATIC_TASK(quitter)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn(&self->group, stubborn));
    BELAY_AWAIT(belay_yield());
    belay_group_cancel_with(&self->group, .code = 7);
    BELAY_AWAIT(belay_join(&self->group));
    BELAY_END;
}

struct scene {
    belay_group sleepers, contenders, quitters;
    int pass;
};

BELAY_STATIC_TASK(scene)
{
    BELAY_BEGIN;
    for (; self->pass < 2; self->pass++) { /* out of the order of the text, so that one spills */
        if (self->pass == 1)
            BELAY_DEFER(tidy("late"));
        else
            BELAY_DEFER(tidy("early"));
    }
    BELAY_AWAIT(belay_mutex_lock(&scene_mutex));
    for (int i = 0; i < SCENE_SLEEPERS; i++)
        BELAY_CHECK(belay_spawn(&self->sleepers, sleeper));
    BELAY_CHECK(belay_spawn(&self->contenders, contender));
    BELAY_CHECK(belay_spawn(&self->quitters, quitter));
    BELAY_CHECK(belay_group_set_deadline(&self->sleepers, belay_now() + BELAY_SEC(3600)));
    BELAY_AWAIT(belay_join(&self->sleepers));
    BELAY_END;
}

#endif
