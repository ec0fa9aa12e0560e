/* Plans for synthetic machines. */
#include "sched/topology/settings.h"
#include "sched/topology/topology.h"
#include "tests/support/harness.h"

#include <hwloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

/* Numbered as Linux does on x86: CPU n + 8 is the sibling of CPU n. */
#define TWO_SOCKETS "pack:2 [numa] l3:1 core:4 pu:2(indexes=0,8,1,9,2,10,3,11,4,12,5,13,6,14,7,15)"
#define CHIPLETS "pack:1 [numa] l3:4 core:3 pu:1"
#define HUGE_MACHINE "pack:2 group:2 [numa] l3:4 core:8 pu:2"
#define SPARSE "pack:2 [numa(indexes=0,8)] core:2 pu:1(indexes=2,5,1030,4000)"

static struct belay__plan plan;
static char text[4096];

/* What the system would say about the process, were it running on that machine. */
struct limits {
    const char *affinity;
    double quota;
};

static int try_plan(const char *machine, struct limits limits, belay_config config)
{
    for (const struct belay__setting *setting = belay__settings; setting->name; setting++)
        unsetenv(setting->variable);
    setenv("HWLOC_SYNTHETIC", machine, 1);
    belay__plan_free(&plan);
    belay_config resolved;
    EXPECT_EQ(belay__settings_resolve(&config, &resolved, text, sizeof text), 0);
    int error = belay__machine_load(&plan.machine, &plan.cpus, text, sizeof text);
    if (error)
        return error;

    EXPECT(belay__cpuset_parse(&plan.cpus, limits.affinity ? limits.affinity : "0-8191"));
    unsigned kept = 0;
    for (unsigned i = 0; i < plan.machine.cpu_count; i++)
        if (belay__cpuset_has(&plan.cpus, plan.machine.cpus[i].id))
            plan.machine.cpus[kept++] = plan.machine.cpus[i];
    plan.machine.cpu_count = kept;
    plan.machine.imaginary = false;
    plan.quota = limits.quota;
    return belay__plan_fill(&resolved, &plan, text, sizeof text);
}

/* Plans, and gives each worker's CPU. */
static const char *place_within(const char *machine, struct limits limits, belay_config config)
{
    if (try_plan(machine, limits, config) != 0)
        FAIL("%s", text);
    size_t length = 0;
    for (unsigned worker = 0; worker < plan.workers && length < sizeof text - 8; worker++)
        length += (size_t)snprintf(text + length, 8, " %d", plan.places[worker].cpu);
    return text + 1;
}

#define PLACE(machine, ...) place_within(machine, (struct limits){0}, (belay_config){__VA_ARGS__})
#define PLACE_ON(cpus, ...) \
    place_within(TWO_SOCKETS, (struct limits){.affinity = (cpus)}, (belay_config){__VA_ARGS__})
#define PLACE_UNDER(cpus, ...) \
    place_within(TWO_SOCKETS, (struct limits){.quota = (cpus)}, (belay_config){__VA_ARGS__})

/* A worker's victims, each with the initial of its distance. */
static const char *victims_of(unsigned worker)
{
    const struct belay__place *place = &plan.places[worker];
    size_t length = 0;
    text[1] = '\0';
    for (unsigned i = 0; i < place->victim_count; i++)
        length += (size_t)snprintf(text + length, 8, " %u%c", place->victims[i].worker,
                                   "scnr"[place->victims[i].distance]);
    return text + 1;
}

TEST(the_default_is_one_worker_per_core)
{
    EXPECT_STR_EQ(PLACE(TWO_SOCKETS, 0), "0 1 2 3 4 5 6 7");
    EXPECT_EQ(plan.places[3].node, 0);
    EXPECT_EQ(plan.places[4].node, 1);
    EXPECT(!plan.oversubscribed);
    EXPECT_CONTAINS(plan.count_reason, "physical core");
    EXPECT_STR_EQ(PLACE("pu:3", 0), "0 1 2");
}

TEST(siblings_are_used_only_when_asked_for)
{
    EXPECT_STR_EQ(PLACE(TWO_SOCKETS, .smt = BELAY_SMT_ON), "0 8 1 9 2 10 3 11 4 12 5 13 6 14 7 15");
    EXPECT_STR_EQ(PLACE(TWO_SOCKETS, .smt = BELAY_SMT_ON, .workers = 4), "0 8 1 9");
    EXPECT_STR_EQ(PLACE(TWO_SOCKETS, .workers = 10), "0 8 1 9 2 3 4 5 6 7");
    EXPECT_STR_EQ(PLACE(TWO_SOCKETS, .cpus = "0, 1, 8"), "0 8 1");
    EXPECT_STR_EQ(PLACE(TWO_SOCKETS, .cpus = "0, 8-9", .smt = BELAY_SMT_OFF), "0 9");
    EXPECT_STR_EQ(PLACE(TWO_SOCKETS, .cpus = "0,8", .smt = BELAY_SMT_OFF, .workers = 2), "-1 -1");
}

TEST(packed_fills_a_cache_and_spread_takes_turns)
{
    const belay_placement spread = BELAY_PLACEMENT_SPREAD;
    EXPECT_STR_EQ(PLACE(TWO_SOCKETS, .workers = 4), "0 1 2 3");
    EXPECT_STR_EQ(PLACE(TWO_SOCKETS, .workers = 4, .placement = spread), "0 1 4 5");
    EXPECT_STR_EQ(PLACE(TWO_SOCKETS, .workers = 2, .placement = spread, .smt = BELAY_SMT_ON),
                  "0 4");
    EXPECT_STR_EQ(PLACE(CHIPLETS, .workers = 3), "0 1 2");
    EXPECT_STR_EQ(PLACE(CHIPLETS, .workers = 5, .placement = spread), "0 1 3 6 9");
    EXPECT_STR_EQ(PLACE(HUGE_MACHINE, .workers = 2, .placement = spread), "0 128");
    EXPECT_STR_EQ(PLACE(HUGE_MACHINE, .workers = 8, .placement = spread),
                  "0 16 64 80 128 144 192 208");
}

TEST(thieves_try_the_nearest_first)
{
    PLACE(TWO_SOCKETS, .cpus = "0-1,4,8-9,12");
    EXPECT_STR_EQ(victims_of(0), "1s 2c 3c 4r 5r");
    EXPECT_STR_EQ(victims_of(1), "0s 3c 2c 5r 4r");
    PLACE(CHIPLETS, .workers = 6);
    EXPECT_STR_EQ(victims_of(0), "1c 2c 3n 4n 5n");
    EXPECT_STR_EQ(victims_of(4), "5c 3c 1n 2n 0n");
}

TEST(another_node_is_remote_even_behind_the_same_cache)
{
    PLACE("pack:2 l3:1 group:2 [numa] core:2 pu:1", 0);
    EXPECT_STR_EQ(victims_of(4), "5c 6r 7r 0r 1r 2r 3r");
}

TEST(the_steal_distance_cuts_the_list)
{
    static const char *const expected[] = {"", "1s", "1s 2c", "1s 2c 3n", "1s 2c 3n 4r"};
    for (belay_steal steal = BELAY_STEAL_NONE; steal <= BELAY_STEAL_ALL; steal++) {
        PLACE(HUGE_MACHINE, .cpus = "0-2,16,64", .steal = steal);
        EXPECT_STR_EQ(victims_of(0), expected[steal - BELAY_STEAL_NONE]);
    }
}

static void expect_every_other_worker_once_nearest_first(unsigned thief)
{
    const struct belay__place *place = &plan.places[thief];
    bool seen[BELAY__MAX_WORKERS] = {0};
    seen[thief] = true;
    EXPECT_EQ(place->victim_count, plan.workers - 1);
    for (unsigned i = 0; i < place->victim_count; i++) {
        struct belay__victim victim = place->victims[i];
        EXPECT(victim.worker < plan.workers && !seen[victim.worker]);
        seen[victim.worker] = true;
        EXPECT(i == 0 || place->victims[i - 1].distance <= victim.distance);
        EXPECT_EQ(victim.distance == BELAY__REMOTE, plan.places[victim.worker].node != place->node);
    }
}

TEST(on_256_cpus_no_two_thieves_start_at_the_same_victim)
{
    PLACE(HUGE_MACHINE, 0);
    EXPECT_EQ(plan.workers, 128);
    PLACE(HUGE_MACHINE, .smt = BELAY_SMT_ON);
    EXPECT_EQ(plan.workers, 256);
    static const unsigned first_at[BELAY__DISTANCES] = {0, 1, 15, 63};
    bool taken[BELAY__DISTANCES][256] = {0};
    for (unsigned thief = 0; thief < plan.workers; thief++) {
        expect_every_other_worker_once_nearest_first(thief);
        for (int distance = 0; distance < BELAY__DISTANCES; distance++) {
            struct belay__victim first = plan.places[thief].victims[first_at[distance]];
            EXPECT_EQ(first.distance, distance);
            EXPECT(!taken[distance][first.worker]);
            taken[distance][first.worker] = true;
        }
    }
}

TEST(any_subset_of_cpus_gets_a_sound_plan)
{
    for (int round = 0; round < 40; round++) {
        char affinity[256] = "7";
        for (uint64_t more = test_random_below(40); more > 0; more--)
            snprintf(strchr(affinity, '\0'), 8, ",%d", (int)test_random_below(256));
        belay_config config = {.workers = (unsigned)test_random_below(24),
                               .smt = (belay_smt)test_random_below(4),
                               .placement = (belay_placement)test_random_below(3)};
        place_within(HUGE_MACHINE, (struct limits){.affinity = affinity}, config);
        struct belay__cpuset free_cpus = plan.cpus;
        for (unsigned worker = 0; worker < plan.workers; worker++) {
            expect_every_other_worker_once_nearest_first(worker);
            int cpu = plan.places[worker].cpu;
            if (cpu < 0)
                continue;
            EXPECT(belay__cpuset_has(&free_cpus, cpu));
            belay__cpuset_remove(&free_cpus, cpu);
            if (config.smt == BELAY_SMT_OFF)
                belay__cpuset_remove(&free_cpus, cpu ^ 1);
        }
    }
}

static void register_kind(hwloc_topology_t topology, const char *cpus, int rank)
{
    hwloc_bitmap_t set = hwloc_bitmap_alloc();
    hwloc_bitmap_list_sscanf(set, cpus);
    EXPECT_EQ(hwloc_cpukinds_register(topology, set, rank, 0, NULL, 0), 0);
    hwloc_bitmap_free(set);
}

/* Two clusters of two efficiency cores (0 2, 4 6), then two performance cores (8+9, 12+13). */
static void select_hybrid_machine(void)
{
    hwloc_topology_t topology;
    hwloc_topology_init(&topology);
    EXPECT_EQ(hwloc_topology_set_synthetic(topology, "pack:1 l3:1 l2:4 core:2 pu:2"), 0);
    EXPECT_EQ(hwloc_topology_load(topology), 0);
    hwloc_bitmap_t present = hwloc_bitmap_alloc();
    hwloc_bitmap_list_sscanf(present, "0,2,4,6,8-9,12-13");
    EXPECT_EQ(hwloc_topology_restrict(topology, present, 0), 0);
    hwloc_bitmap_free(present);
    register_kind(topology, "0,2,4,6", 0);
    register_kind(topology, "8-9,12-13", 1);
    snprintf(text, sizeof text, "/proc/self/fd/%d", memfd_create("hybrid", MFD_CLOEXEC));
    EXPECT_EQ(hwloc_topology_export_xml(topology, text, 0), 0);
    hwloc_topology_destroy(topology);
    setenv("HWLOC_XMLFILE", text, 1);
}

TEST(performance_cores_come_first_and_their_siblings_last)
{
    select_hybrid_machine();
    EXPECT_STR_EQ(PLACE("", .workers = 2), "8 12");
    EXPECT_STR_EQ(PLACE("", .workers = 4), "8 12 0 2");
    EXPECT_STR_EQ(PLACE("", .workers = 4, .placement = BELAY_PLACEMENT_SPREAD), "8 12 0 4");
    EXPECT_STR_EQ(PLACE("", .workers = 7), "8 9 12 0 2 4 6");
    EXPECT_STR_EQ(PLACE("", 0), "8 12 0 2 4 6");
    EXPECT_EQ(plan.places[3].victims[0].worker, 2); /* they share an L2 */
}

TEST(cpu_and_node_numbers_may_be_sparse)
{
    EXPECT_STR_EQ(PLACE(SPARSE, 0), "2 5 1030 4000");
    EXPECT_EQ(plan.places[3].node, 8);
    EXPECT_STR_EQ(victims_of(2), "3n 0r 1r");
    EXPECT_STR_EQ(PLACE(SPARSE, .cpus = "4000,5"), "5 4000");
}

TEST(the_affinity_is_followed_and_a_cpu_outside_it_is_named)
{
    EXPECT_STR_EQ(PLACE_ON("2,5", 0), "2 5");
    EXPECT_STR_EQ(PLACE_ON("2,10,13", 0), "2 13");
    struct limits limits = {.affinity = "2,5"};
    EXPECT_EQ(try_plan(TWO_SOCKETS, limits, (belay_config){.cpus = "2-3"}), -EINVAL);
    EXPECT_CONTAINS(text, "BELAY_CPUS) is \"2-3\", but CPU 3 is not");
    EXPECT_CONTAINS(text, "may use: 2,5");
}

TEST(a_quota_limits_the_workers_and_unpins_them)
{
    EXPECT_STR_EQ(PLACE_UNDER(3, 0), "-1 -1 -1");
    EXPECT_CONTAINS(plan.count_reason, "quota");
    EXPECT_STR_EQ(PLACE_UNDER(2.9, 0), "-1 -1");
    EXPECT(!plan.oversubscribed);
    EXPECT_STR_EQ(PLACE_UNDER(0.2, 0), "-1");
    EXPECT(plan.oversubscribed);
    EXPECT_STR_EQ(PLACE_UNDER(12, 0), "-1 -1 -1 -1 -1 -1 -1 -1");
    EXPECT_STR_EQ(PLACE_UNDER(16, 0), "0 1 2 3 4 5 6 7");
    EXPECT_STR_EQ(PLACE_UNDER(1e12, 0), "0 1 2 3 4 5 6 7");
}

TEST(settings_override_the_quota)
{
    EXPECT_STR_EQ(PLACE_UNDER(2, .workers = 3), "-1 -1 -1");
    EXPECT(plan.oversubscribed);
    EXPECT_STR_EQ(PLACE_UNDER(2, .pinning = BELAY_PINNING_ON), "0 1");
    EXPECT_STR_EQ(PLACE_UNDER(2, .cpus = "4-5"), "4 5");
}

TEST(more_workers_than_cpus_are_unpinned_unless_told)
{
    EXPECT_STR_EQ(PLACE_ON("2,5", .workers = 4, .steal = BELAY_STEAL_CACHE), "-1 -1 -1 -1");
    EXPECT(plan.oversubscribed);
    EXPECT_STR_EQ(victims_of(2), "3n 0n 1n");
    EXPECT_STR_EQ(PLACE_ON("2,5", .workers = 3, .pinning = BELAY_PINNING_ON), "2 5 2");
    EXPECT_STR_EQ(victims_of(0), "2s 1r");
    EXPECT_STR_EQ(PLACE_ON("2,5", .pinning = BELAY_PINNING_OFF, .steal = BELAY_STEAL_NONE),
                  "-1 -1");
    EXPECT_STR_EQ(victims_of(0), "");
    PLACE_ON("2,5", .workers = BELAY__MAX_WORKERS);
    expect_every_other_worker_once_nearest_first(BELAY__MAX_WORKERS - 1);
}

static const char *io_cpus_of(unsigned worker)
{
    struct belay__cpuset cpus;
    belay__plan_io_cpus(&plan, worker, &cpus);
    return belay__cpuset_format(&cpus, text, sizeof text);
}

TEST(the_kernels_io_threads_avoid_their_workers_cpu)
{
    PLACE(TWO_SOCKETS, 0);
    EXPECT_STR_EQ(io_cpus_of(3), "0-2,4-15");
    PLACE(TWO_SOCKETS, .cpus = "3");
    EXPECT_STR_EQ(io_cpus_of(0), "3");
    PLACE(TWO_SOCKETS, .cpus = "3-4", .pinning = BELAY_PINNING_OFF);
    EXPECT_STR_EQ(io_cpus_of(0), "3-4");
}

TEST(a_bad_machine_is_refused_rather_than_replaced_by_this_one)
{
    EXPECT_EQ(try_plan("banana:2", (struct limits){0}, (belay_config){0}), -EINVAL);
    EXPECT_CONTAINS(text, "HWLOC_SYNTHETIC is \"banana:2\"");
    EXPECT_EQ(try_plan("pu:2(indexes=0,9000)", (struct limits){0}, (belay_config){0}), -EINVAL);
    EXPECT_CONTAINS(text, "CPU 9000");
    setenv("HWLOC_XMLFILE", "/nonexistent.xml", 1);
    EXPECT_EQ(try_plan("", (struct limits){0}, (belay_config){0}), -EINVAL);
    EXPECT_CONTAINS(text, "HWLOC_XMLFILE is \"/nonexistent.xml\"");
}
