/* Where workers and tasks really run. test_plan.c covers the choice of places. */
#include "sched/topology/topology.h"
#include "tests/support/tasks.h"

#include <belay.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_WORKERS = 64 };

static struct belay__cpuset own_cpus(void)
{
    struct belay__cpuset cpus = {0};
    EXPECT_EQ(sched_getaffinity(0, sizeof cpus.mask, cpus.mask), 0);
    return cpus;
}

static bool same_cpus(struct belay__cpuset a, struct belay__cpuset b)
{
    return CPU_EQUAL_S(sizeof a.mask, a.mask, b.mask);
}

static int lowest(struct belay__cpuset cpus)
{
    for (int cpu = 0; cpu < BELAY__MAX_CPUS; cpu++)
        if (belay__cpuset_has(&cpus, cpu))
            return cpu;
    return -1;
}

/* As taskset would. It keeps the highest CPUs, so that their numbers differ from the workers'. */
static struct belay__cpuset restrict_to(unsigned count)
{
    struct belay__cpuset cpus = own_cpus();
    double quota = belay__quota_read("");
    if (belay__cpuset_count(&cpus) < count || (quota > 0 && quota < count))
        test_skip("too few CPUs");
    while (belay__cpuset_count(&cpus) > count)
        belay__cpuset_remove(&cpus, lowest(cpus));
    EXPECT_EQ(sched_setaffinity(0, sizeof cpus.mask, cpus.mask), 0);
    return cpus;
}

/* Each worker's affinity, as the last survey found it. */
static struct belay__cpuset found[MOST_WORKERS];

struct visit {
    int worker;
};

BELAY_STATIC_TASK(visit)
{
    BELAY_BEGIN;
    EXPECT_EQ(belay_worker_index(), self->worker);
    found[self->worker] = own_cpus();
    BELAY_END;
}

/* Gives the number of workers. */
struct survey {
    belay_group group;
};

BELAY_STATIC_TASK(survey)
{
    BELAY_BEGIN;
    EXPECT_LE(belay_worker_count(), MOST_WORKERS);
    for (unsigned worker = 0; worker < belay_worker_count(); worker++)
        BELAY_CHECK(belay_spawn_on(&self->group, worker, visit, .worker = (int)worker));
    BELAY_AWAIT(belay_join(&self->group));
    BELAY_RETURN((int)belay_worker_count());
    BELAY_END;
}

static void expect_one_worker_on_each(struct belay__cpuset cpus)
{
    for (unsigned worker = belay__cpuset_count(&cpus); worker-- > 0;) {
        EXPECT_EQ(belay__cpuset_count(&found[worker]), 1);
        EXPECT(belay__cpuset_has(&cpus, lowest(found[worker])));
        belay__cpuset_remove(&cpus, lowest(found[worker]));
    }
}

/* The two CPUs may be threads of one core. */
static const belay_config each_cpu = {.smt = BELAY_SMT_ON};

TEST(workers_are_pinned_within_the_callers_affinity_which_is_left_alone)
{
    for (unsigned count = 2; count > 0; count--) {
        struct belay__cpuset cpus = restrict_to(count);
        EXPECT_EQ(belay_run(&each_cpu, survey), count);
        expect_one_worker_on_each(cpus);
        EXPECT(same_cpus(own_cpus(), cpus));
    }
}

TEST(asking_for_a_cpu_outside_the_affinity_is_an_error_that_names_it)
{
    int cpu = lowest(restrict_to(1));
    char list[32];
    snprintf(list, sizeof list, "%d,%d", cpu, cpu ^ 1);
    belay_config config = {.cpus = list, .on_error = test_hook};
    EXPECT_EQ(belay_run(&config, survey), -EINVAL);
    snprintf(list, sizeof list, "CPU %d ", cpu ^ 1);
    EXPECT_CONTAINS(test_complaints(), list);
}

TEST(a_bad_variable_reaches_the_error_hook)
{
    setenv("BELAY_PLACEMENT", "diagonal", 1);
    belay_config config = {.on_error = test_hook};
    EXPECT_EQ(belay_run(&config, survey), -EINVAL);
    EXPECT_CONTAINS(test_complaints(),
                    "BELAY_PLACEMENT is \"diagonal\", but must be packed or spread");
}

TEST(unpinned_workers_keep_to_the_cpus_setting)
{
    struct belay__cpuset cpus = restrict_to(2);
    belay__cpuset_remove(&cpus, lowest(cpus));
    char list[32];
    belay_config config = {.workers = 3, .cpus = belay__cpuset_format(&cpus, list, sizeof list)};
    EXPECT_EQ(belay_run(&config, survey), 3);
    for (int worker = 0; worker < 3; worker++)
        EXPECT(same_cpus(found[worker], cpus));
}

TEST(an_imaginary_machine_sets_the_count_but_pins_nobody)
{
    setenv("HWLOC_SYNTHETIC", "pack:2 [numa] core:3 pu:2", 1);
    EXPECT_EQ(belay_run(NULL, survey), 6);
    for (int worker = 0; worker < 6; worker++)
        EXPECT(same_cpus(found[worker], own_cpus()));
}

struct nest {
    int unused;
};

BELAY_STATIC_TASK(nest)
{
    BELAY_BEGIN;
    struct belay__cpuset before = own_cpus();
    EXPECT_EQ(belay__cpuset_count(&before), 1);
    EXPECT_EQ(belay_run(&each_cpu, survey), 2);
    EXPECT(same_cpus(own_cpus(), before));
    BELAY_END;
}

TEST(a_runtime_started_from_a_pinned_worker_gets_all_the_cpus)
{
    struct belay__cpuset cpus = restrict_to(2);
    belay_config config = {.workers = 1, .stall_ns = BELAY_OFF};
    EXPECT_EQ(belay_run(&config, nest), 0);
    expect_one_worker_on_each(cpus);
}

/* Counts the leaves of a binary tree of tasks, on the workers that ran them. */
struct tree {
    int depth;
    atomic_int *leaves;
    belay_group group;
};

BELAY_STATIC_TASK(tree)
{
    BELAY_BEGIN;
    if (self->depth == 0) {
        BELAY_AWAIT(belay_sleep(BELAY_US(test_random_below(200))));
        atomic_fetch_add(&self->leaves[belay_worker_index()], 1);
        BELAY_RETURN(0);
    }
    for (int i = 0; i < 2; i++)
        BELAY_CHECK(
            belay_spawn(&self->group, tree, .depth = self->depth - 1, .leaves = self->leaves));
    BELAY_AWAIT(belay_join(&self->group));
    BELAY_END;
}

static void *grow_tree(void *config)
{
    atomic_int leaves[MOST_WORKERS] = {0};
    EXPECT_EQ(belay_run(config, tree, .depth = 10, .leaves = leaves), 0);
    int total = 0;
    for (int worker = 0; worker < MOST_WORKERS; worker++)
        total += leaves[worker];
    EXPECT_EQ(total, 1024);
    return NULL;
}

TEST(sixty_four_workers_run_on_two_cpus)
{
    struct belay__cpuset cpus = restrict_to(2);
    belay_config config = {.workers = 64};
    EXPECT_EQ(belay_run(&config, survey), 64);
    for (int worker = 0; worker < 64; worker++)
        EXPECT(same_cpus(found[worker], cpus));
    grow_tree(&config);
}

TEST(several_threads_start_runtimes_at_once)
{
    belay_config config = {.workers = 2};
    pthread_t threads[4];
    for (int i = 0; i < 4; i++)
        EXPECT_EQ(pthread_create(&threads[i], NULL, grow_tree, &config), 0);
    for (int i = 0; i < 4; i++)
        pthread_join(threads[i], NULL);
}

/* Checks after each kind of wait, and in its cleanup, that it has not moved. */
struct resident {
    int worker, round;
    atomic_int leaves[MOST_WORKERS];
    atomic_int *unsettled;
    belay_group *group;
};

BELAY_STATIC_TASK(resident)
{
    BELAY_BEGIN;
    BELAY_DEFER(EXPECT_EQ(belay_worker_index(), self->worker));
    for (self->round = 0; self->round < 5; self->round++) {
        EXPECT_EQ(belay_worker_index(), self->worker);
        BELAY_AWAIT(belay_yield());
        EXPECT_EQ(belay_worker_index(), self->worker);
        BELAY_AWAIT(belay_sleep(BELAY_US(20)));
        EXPECT_EQ(belay_worker_index(), self->worker);
        BELAY_AWAIT(belay_call(tree, .depth = 2, .leaves = self->leaves));
    }
    if (atomic_fetch_sub(self->unsettled, 1) == 1)
        belay_group_cancel(self->group);
    BELAY_AWAIT(belay_sleep(BELAY_FOREVER));
    BELAY_END;
}

struct settle {
    belay_group group;
    atomic_int unsettled;
};

BELAY_STATIC_TASK(settle)
{
    BELAY_BEGIN;
    EXPECT_EQ(belay_spawn_on(&self->group, belay_worker_count(), resident), -EINVAL);
    self->unsettled = 100;
    for (int i = 0; i < 100; i++) {
        /* Most crowd the last worker, so that the others have every reason to steal. */
        unsigned worker = i % 10 ? belay_worker_count() - 1 : 0;
        BELAY_CHECK(belay_spawn_on(&self->group, worker, resident, .worker = (int)worker,
                                   .unsettled = &self->unsettled, .group = &self->group));
    }
    BELAY_AWAIT(belay_join(&self->group));
    EXPECT_EQ(self->unsettled, 0);
    BELAY_END;
}

TEST_ON_WORKERS(a_task_spawned_on_a_worker_stays_there)
{
    belay_config config = {.workers = workers};
    EXPECT_EQ(belay_run(&config, settle), 0);
}

/* Gives how many leaves of a tree ran away from its root's worker. */
struct strays {
    atomic_int leaves[MOST_WORKERS];
    int home;
};

BELAY_STATIC_TASK(strays)
{
    BELAY_BEGIN;
    self->home = belay_worker_index();
    BELAY_AWAIT(belay_call(tree, .depth = 12, .leaves = self->leaves));
    BELAY_RETURN(4096 - self->leaves[self->home]);
    BELAY_END;
}

TEST(with_stealing_off_tasks_stay_where_they_were_spawned)
{
    belay_config config = {.workers = 4, .steal = BELAY_STEAL_NONE};
    EXPECT_EQ(belay_run(&config, strays), 0);
}

/* Holds its worker until every worker holds one, which only stealing can bring about. */
struct occupy {
    atomic_uint *occupied;
};

BELAY_STATIC_TASK(occupy)
{
    BELAY_BEGIN;
    atomic_fetch_add(self->occupied, 1);
    while (atomic_load(self->occupied) < belay_worker_count())
        sched_yield();
    BELAY_END;
}

struct occupy_all {
    belay_group group;
    atomic_uint occupied;
};

BELAY_STATIC_TASK(occupy_all)
{
    BELAY_BEGIN;
    for (unsigned i = 0; i < belay_worker_count(); i++)
        BELAY_CHECK(belay_spawn(&self->group, occupy, .occupied = &self->occupied));
    BELAY_END;
}

TEST(a_lasting_imbalance_is_stolen_across_nodes)
{
    setenv("HWLOC_SYNTHETIC", "pack:2 [numa] l3:2 core:1 pu:1", 1);
    belay_config config = {.stall_ns = BELAY_OFF};
    EXPECT_EQ(belay_run(&config, occupy_all), 0);
}
