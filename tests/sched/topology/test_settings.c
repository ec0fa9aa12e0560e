#include "sched/topology/cpuset.h"
#include "sched/topology/settings.h"
#include "tests/support/harness.h"

#include <stdio.h>
#include <stdlib.h>

static char why[256];

static void clear_variables(void)
{
    for (const struct belay__setting *setting = belay__settings; setting->name; setting++)
        unsetenv(setting->variable);
}

static belay_config resolve(const belay_config *config)
{
    belay_config resolved;
    if (belay__settings_resolve(config, &resolved, why, sizeof why) != 0)
        FAIL("%s", why);
    return resolved;
}

static belay_config with(const char *variable, const char *value)
{
    clear_variables();
    setenv(variable, value, 1);
    return resolve(NULL);
}

static const char *refusal(const belay_config *config)
{
    belay_config resolved;
    EXPECT_EQ(belay__settings_resolve(config, &resolved, why, sizeof why), -EINVAL);
    return why;
}

static const char *refusal_of(const char *variable, const char *value)
{
    clear_variables();
    setenv(variable, value, 1);
    return refusal(NULL);
}

TEST(defaults_fill_every_member)
{
    clear_variables();
    belay_config config = resolve(NULL);
    EXPECT_EQ(config.workers, 0);
    EXPECT_EQ(config.cpus, NULL);
    EXPECT_EQ(config.smt, BELAY_SMT_AUTO);
    EXPECT_EQ(config.placement, BELAY_PLACEMENT_PACKED);
    EXPECT_EQ(config.pinning, BELAY_PINNING_AUTO);
    EXPECT_EQ(config.steal, BELAY_STEAL_ALL);
    EXPECT_EQ(config.driver, BELAY_DRIVER_AUTO);
    EXPECT_EQ(config.spin_ns, 50000);
    EXPECT_EQ(config.tick_ns, 16384);
    EXPECT_EQ(config.stall_ns, 100000000);
    EXPECT_GE(config.stack_bytes, 128 * 1024);
    EXPECT(config.ring_entries && config.buffer_bytes && config.buffer_count);
    EXPECT(config.blocking_threads && !config.trace);
}

TEST(the_program_beats_the_environment_which_beats_the_default)
{
    EXPECT_EQ(with("BELAY_WORKERS", "7").workers, 7);
    EXPECT_EQ(resolve(&(belay_config){.workers = 2}).workers, 2);
    EXPECT_EQ(with("BELAY_SPIN_NS", "1ms").spin_ns, 1000000);
    EXPECT_EQ(resolve(&(belay_config){.spin_ns = BELAY_OFF}).spin_ns, BELAY_OFF);
    EXPECT_EQ(with("BELAY_DRIVER", "epoll").driver, BELAY_DRIVER_EPOLL);
    EXPECT_EQ(resolve(&(belay_config){.driver = BELAY_DRIVER_AUTO}).driver, BELAY_DRIVER_AUTO);
}

TEST(values_are_read_as_people_type_them)
{
    EXPECT_EQ(with("BELAY_WORKERS", " 010\r\n").workers, 10);
    EXPECT_EQ(with("BELAY_WORKERS", "Auto").workers, 0);
    EXPECT_EQ(with("BELAY_WORKERS", " ").workers, 0);
    EXPECT_EQ(with("BELAY_CPUS", "auto").cpus, NULL);
    EXPECT_EQ(with("BELAY_DRIVER", "IO-uring ").driver, BELAY_DRIVER_IO_URING);
    EXPECT_EQ(with("BELAY_SMT", "1").smt, BELAY_SMT_ON);
    EXPECT_EQ(with("BELAY_PINNING", "No").pinning, BELAY_PINNING_OFF);
    EXPECT_EQ(with("BELAY_PLACEMENT", "SPREAD").placement, BELAY_PLACEMENT_SPREAD);
    EXPECT_EQ(with("BELAY_STEAL", "off").steal, BELAY_STEAL_NONE);
    EXPECT_EQ(with("BELAY_STEAL", "cache").steal, BELAY_STEAL_CACHE);
    EXPECT_EQ(with("BELAY_SPIN_NS", "1.5 ms").spin_ns, 1500000);
    EXPECT_EQ(with("BELAY_SPIN_NS", "1.001us").spin_ns, 1001);
    EXPECT_EQ(with("BELAY_SPIN_NS", "20µs").spin_ns, 20000);
    EXPECT_EQ(with("BELAY_SPIN_NS", "700").spin_ns, 700);
    EXPECT_EQ(with("BELAY_SPIN_NS", "0").spin_ns, BELAY_OFF);
    EXPECT_EQ(with("BELAY_SPIN_NS", "0us").spin_ns, BELAY_OFF);
    EXPECT_EQ(with("BELAY_STALL_NS", "off").stall_ns, BELAY_OFF);
    EXPECT_EQ(with("BELAY_STACK_BYTES", "0.5MiB").stack_bytes, 512 * 1024);
    EXPECT_EQ(with("BELAY_BUFFER_BYTES", "4k").buffer_bytes, 4096);
    EXPECT(with("BELAY_TRACE", "true").trace);
    EXPECT(!with("BELAY_TRACE", "0").trace);
}

TEST(sizes_that_must_be_powers_of_two_are_rounded_down)
{
    EXPECT_EQ(with("BELAY_TICK_NS", "1ms").tick_ns, 524288);
    belay_config config = resolve(&(belay_config){.tick_ns = 2047, .ring_entries = 100});
    EXPECT_EQ(config.tick_ns, 1024);
    EXPECT_EQ(config.ring_entries, 64);
}

TEST(a_refusal_names_the_setting_the_value_and_what_is_allowed)
{
    EXPECT_STR_EQ(refusal_of("BELAY_WORKERS", "many"),
                  "BELAY_WORKERS is \"many\", but must be 1 to 4096, or auto");
    EXPECT_STR_EQ(refusal_of("BELAY_STEAL", "far"),
                  "BELAY_STEAL is \"far\", but must be none, sibling, cache, node or all");
    clear_variables();
    EXPECT_STR_EQ(refusal(&(belay_config){.stack_bytes = 4096}),
                  "belay_config.stack_bytes is \"4KB\", but must be 128KB to 1GB, or auto");
    EXPECT_CONTAINS(refusal(&(belay_config){.workers = 4097}), "workers is \"4097\"");
    EXPECT_CONTAINS(refusal(&(belay_config){.tick_ns = BELAY_OFF}), "tick_ns is \"-1ns\"");
    EXPECT_CONTAINS(refusal(&(belay_config){.spin_ns = INT64_MIN}), "spin_ns");
    EXPECT_CONTAINS(refusal(&(belay_config){.stack_bytes = SIZE_MAX}), "stack_bytes");
    EXPECT_CONTAINS(refusal(&(belay_config){.smt = (belay_smt)9}), "smt is \"9\"");
    EXPECT_CONTAINS(refusal(&(belay_config){.cpus = "3-1"}), "cpus is \"3-1\"");
}

TEST(every_setting_refuses_nonsense)
{
    static const char *const nonsense[] = {
        "-1", "banana", "4x",  "0x10", "1e3", "2.5", "4294967297000000", "99999999999999999999s",
        "%s", "nan",    "inf", "+4",   "-0"};
    for (const struct belay__setting *setting = belay__settings; setting->name; setting++) {
        for (size_t i = 0; i < sizeof nonsense / sizeof *nonsense; i++) {
            EXPECT_CONTAINS(refusal_of(setting->variable, nonsense[i]), setting->variable);
            EXPECT_CONTAINS(why, nonsense[i]);
        }
    }
    EXPECT_CONTAINS(refusal_of("BELAY_WORKERS", "0"), "1 to 4096");
    EXPECT_CONTAINS(refusal_of("BELAY_TICK_NS", "1023"), "1024ns to 16777216ns");
    EXPECT_CONTAINS(refusal_of("BELAY_TICK_NS", "off"), "1024ns");
}

TEST(printed_values_parse_back)
{
    belay_config config = with("BELAY_CPUS", "1,3");
    config.spin_ns = BELAY_OFF;
    config.stall_ns = 1234500;
    config.stack_bytes = 200001;
    config.trace = true;
    for (const struct belay__setting *setting = belay__settings; setting->name; setting++) {
        char text[BELAY__SETTING_TEXT_SIZE];
        belay_config copy = {0};
        EXPECT(belay__setting_parse(setting, belay__setting_format(setting, &config, text), &copy));
        EXPECT_EQ(belay__setting_get(setting, &copy), belay__setting_get(setting, &config));
    }
}

static const char *tidied(const char *list)
{
    struct belay__cpuset set;
    return belay__cpuset_parse(&set, list) ? belay__cpuset_format(&set, why, 16) : "refused";
}

TEST(cpu_lists_take_ranges_commas_and_spaces)
{
    EXPECT_STR_EQ(tidied("0-3,8"), "0-3,8");
    EXPECT_STR_EQ(tidied(" 8 , 0 - 2 3,3\r\n"), "0-3,8");
    EXPECT_STR_EQ(tidied("8190-8191"), "8190-8191");
    EXPECT_STR_EQ(tidied("1,3,5,7,9,11,13,15"), "1,3,5,7,9,11...");
    static const char *const bad[] = {"", ",", "1,,2", "1-", "-1", "2-1", "1-2-3", "8192", "1;2"};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        EXPECT_STR_EQ(tidied(bad[i]), "refused");
}
