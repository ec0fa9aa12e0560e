#include "sched/state/worker.h"
#include "tests/sched/diagnostics/common.h"
#include "tests/sched/diagnostics/scene.h"

static belay_runtime *start_scene(int workers)
{
    belay_runtime *runtime = start((belay_config){.workers = workers});

    EXPECT_EQ(belay_runtime_spawn(runtime, scene), 0);
    settle(runtime, SCENE_TASKS);
    return runtime;
}

static void stop_scene(belay_runtime *runtime)
{
    belay_event_set(&scene_end);
    stop(runtime);
}

TEST_ON_WORKERS(the_text_shows_the_tree)
{
    belay_runtime *runtime = start_scene(workers);

    expect_lines(
        dump(belay_dump_tasks, runtime, BELAY_TEXT),
        "tasks: 104\n"
        "task scene, waiting\n"
        "  frame scene at *scene.h:*: belay_join(&self->sleepers)\n"
        "    defer at *: tidy(\"late\")\n"
        "    defer at *: tidy(\"early\")\n"
        "    group, due in 3*.? s\n"
        "      100 x task sleeper, waiting\n"
        "        frame sleeper at *: belay_timeout(BELAY_SEC(7200), belay_call(doze))\n"
        "          timeout, due in 7*.? s\n"
        "        frame doze at *: belay_sleep(BELAY_SEC(3600))\n"
        "          defer at *: tidy(\"bed\")\n"
        "          wait sleep, due in 3*.? s\n"
        "    group\n"
        "      task contender, waiting\n"
        "        frame contender at *: belay_within(self->handle, belay_mutex_lock(&scene_mutex))\n"
        "          defer at *: belay_scope_release(self->handle)\n"
        "          within, due in 3*.? s\n"
        "          wait mutex 0x*\n"
        "    group\n"
        "      task quitter, waiting\n"
        "        frame quitter at *: belay_join(&self->group)\n"
        "          group, cancelled * ago by caller (code 7) in quitter after *scene.h:*\n"
        "            task stubborn, waiting\n"
        "              frame stubborn at *: belay_shield(belay_event_wait(&scene_end))\n"
        "                shield\n"
        "                wait event 0x*\n"
        "          wait join\n"
        "    wait join\n"
        "    hold mutex 0x*\n");
    stop_scene(runtime);
}

TEST_ON_WORKERS(the_json_ties_a_waiter_to_the_holder)
{
    belay_runtime *runtime = start_scene(workers);
    json_t *folds = at(dump_json(belay_dump_tasks, runtime), "folds");
    json_t *holder = find(folds, "facts.0.name", "scene");
    json_t *waiter = find(folds, "facts.0.name", "contender");
    char address[32];

    snprintf(address, sizeof address, "%p", (void *)&scene_mutex);
    EXPECT_STR_EQ(text_at(find(at(holder, "facts"), "kind", "hold"), "object"), address);
    EXPECT_STR_EQ(text_at(find(at(waiter, "facts"), "kind", "wait"), "object"), address);
    EXPECT_EQ(number_at(waiter, "parent"), number_at(holder, "id"));
    EXPECT_STR_EQ(text_at(json_array_get(at(holder, "facts"), number_at(waiter, "group")), "kind"),
                  "group");
    EXPECT_EQ(number_at(find(folds, "facts.0.name", "sleeper"), "count"), SCENE_SLEEPERS);
    EXPECT_EQ(number_at(find(folds, "facts.0.name", "quitter"), "facts.2.cancel.code"), 7);
    stop_scene(runtime);
}

struct dump_oneself {
    belay_mutex mutex;
};

TEST_TASK(dump_oneself)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_mutex_lock(&self->mutex));
    expect_lines(dump(belay_dump_tasks, belay_runtime_current(), BELAY_TEXT),
                 "tasks: 1\n"
                 "task dump_oneself, running on worker ?\n"
                 "  frame dump_oneself at *: belay_mutex_lock(&self->mutex)\n"
                 "    hold mutex 0x*\n");
    belay_mutex_unlock(&self->mutex);
    BELAY_END;
}

struct chain {
    int links;
    belay_group group;
};

BELAY_STATIC_TASK(chain)
{
    BELAY_BEGIN;
    if (self->links > 1)
        BELAY_CHECK(belay_spawn(&self->group, chain, .links = self->links - 1));
    BELAY_AWAIT(belay_sleep(TEST_HOUR));
    BELAY_END;
}

static void *dump_a_chain(void *runtime)
{
    enum { LINKS = 5000, LINES = 4, MOST_LINE_BYTES = 150 };

    EXPECT_EQ(belay_runtime_spawn(runtime, chain, .links = LINKS), 0);
    BLOCK_UNTIL(totals(runtime).timers == LINKS);
    const char *text = dump(belay_dump_tasks, runtime, BELAY_TEXT);
    EXPECT_CONTAINS(text, "(depth 5000) task chain");
    EXPECT_LT(strlen(text), LINKS * (LINES * MOST_LINE_BYTES + strlen(__FILE__)));
    EXPECT_EQ(number_at(dump_json(belay_dump_tasks, runtime), "tasks"), LINKS);
    return NULL;
}

TEST(depth_costs_no_stack_and_no_more_text)
{
    belay_runtime *runtime = start((belay_config){.workers = 2});
    pthread_attr_t small;
    pthread_t thread;

    pthread_attr_init(&small);
    EXPECT_EQ(pthread_attr_setstacksize(&small, 128 * 1024), 0);
    EXPECT_EQ(pthread_create(&thread, &small, dump_a_chain, runtime), 0);
    test_join_thread(thread);
    stop(runtime);
}

static struct test_tally residents, visitors;
static _Atomic(struct belay__group *) lasting;
static _Atomic(belay_group *) passing;
static atomic_bool joined;

struct host {
    belay_group lasting, passing;
};

BELAY_STATIC_TASK(host)
{
    BELAY_BEGIN;
    BELAY_CHECK(belay_spawn_on(&self->lasting, 1, test_park, .tally = &residents));
    BELAY_CHECK(belay_spawn(&self->passing, test_park, .tally = &visitors));
    lasting = self->lasting.belay__open;
    passing = &self->passing;
    BELAY_AWAIT(belay_join(&self->passing));
    joined = true;
    BELAY_END;
}

static void *dump_tasks(void *runtime)
{
    dump(belay_dump_tasks, runtime, BELAY_TEXT);
    return NULL;
}

static void *cancel_group(void *group)
{
    belay_group_cancel(group);
    return NULL;
}

/* A locked worker stands for a group that takes long to read. */
TEST(reading_a_large_group_does_not_hold_up_the_join_of_a_newer_one)
{
    belay_runtime *runtime = start((belay_config){.workers = 2, .steal = BELAY_STEAL_NONE});

    EXPECT_EQ(belay_runtime_spawn(runtime, host), 0);
    settle(runtime, 3);
    belay__worker_lock(runtime->workers[1]);
    pthread_t dumper_thread = test_start_thread(dump_tasks, runtime);
    BLOCK_UNTIL(__atomic_load_n(&lasting->in_snapshot, __ATOMIC_RELAXED));
    /* A cancel takes workers' locks, so it cannot come from the thread that holds one. */
    test_join_thread(test_start_thread(cancel_group, passing));
    BLOCK_UNTIL(joined);
    belay__worker_unlock(runtime->workers[1]);
    test_join_thread(dumper_thread);
    stop(runtime);
}

TEST(bad_arguments_and_a_full_disk_are_errors)
{
    belay_runtime *runtime = start((belay_config){.workers = 1});
    FILE *full = fopen("/dev/full", "we");

    EXPECT_EQ(belay_dump_tasks(NULL, stdout, BELAY_TEXT), -EINVAL);
    EXPECT_EQ(belay_dump_tasks(runtime, NULL, BELAY_TEXT), -EINVAL);
    EXPECT_EQ(belay_dump_cancels(runtime, stdout, 2), -EINVAL);
    EXPECT_EQ(belay_dump_tasks(runtime, full, BELAY_TEXT), -ENOSPC);
    EXPECT_EQ(belay_dump_cancels(runtime, full, BELAY_JSON), -ENOSPC);
    EXPECT_EQ(belay_dump_timeline(runtime, full), -ENOSPC);
    EXPECT_EQ(belay_dump_metrics(runtime, full), -ENOSPC);
    fclose(full);
    stop(runtime);
}
