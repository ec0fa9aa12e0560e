/* Each of our parsers, on good input that has been mangled at random. The sanitizers watch. */
#include "bench/tune/tune.h"
#include "sched/topology/cpuset.h"
#include "sched/topology/settings.h"
#include "tests/support/mangle.h"
#include "tests/support/tasks.h"

#include <math.h>
#include <stdlib.h>

/* `check` returns whether the parser took the text. Both answers must be common. */
static void fuzz(const char *const *samples, bool (*check)(const char *text))
{
    int rounds = test_rounds(4000);
    int taken = 0;

    for (int round = 0; round < rounds; round++) {
        char *text = mangle(samples);

        taken += check(text);
        free(text);
    }
    EXPECT_GT(taken, rounds / 100);
    EXPECT_LT(taken, rounds - rounds / 100);
}

static void expect_in_range(const struct belay__setting *setting, int64_t value)
{
    if (setting->max && value != 0 && !(setting->may_be_off && value == BELAY_OFF))
        EXPECT(value >= setting->min && value <= setting->max);
}

static bool check_settings(const char *text)
{
    bool taken = false;

    for (const struct belay__setting *setting = belay__settings; setting->name; setting++) {
        belay_config first = {0};
        belay_config second = {0};
        char printed[BELAY__SETTING_TEXT_SIZE];

        if (!belay__setting_parse(setting, text, &first)) {
            EXPECT_EQ(belay__setting_get(setting, &first), 0);
            continue;
        }
        taken = true;
        expect_in_range(setting, belay__setting_get(setting, &first));
        EXPECT(belay__setting_parse(setting, belay__setting_format(setting, &first, printed),
                                    &second));
        EXPECT_EQ(belay__setting_get(setting, &second), belay__setting_get(setting, &first));
    }
    return taken;
}

TEST(a_setting_is_refused_or_is_in_range_and_prints_back)
{
    fuzz((const char *const[]){"4", "64 KB", "1.5ms", "0.999999999GiB", "3600s", "50µs", "auto",
                               "io-uring", "Off", "0-3,8", NULL},
         check_settings);
}

static bool check_cpu_list(const char *text)
{
    struct belay__cpuset first;
    struct belay__cpuset second;
    char printed[4096];

    if (!belay__cpuset_parse(&first, text))
        return false;
    EXPECT_EQ(text[strspn(text, "0123456789,- \t\n\v\f\r")], '\0');
    EXPECT(belay__cpuset_parse(&second, belay__cpuset_format(&first, printed, sizeof printed)));
    EXPECT(!memcmp(&first, &second, sizeof first));

    size_t size = sizeof "..." + test_random_below(12);
    char *clipped = malloc(size);
    EXPECT(!strcmp(belay__cpuset_format(&first, clipped, size), printed) || strstr(clipped, "..."));
    free(clipped);
    return true;
}

TEST(a_cpu_list_is_refused_or_prints_back)
{
    fuzz((const char *const[]){"0", "0-3,8", " 1, 5 - 7 9", "8190-8191", "2,4,6,8,10", NULL},
         check_cpu_list);
}

static bool check_host(const char *text)
{
    belay_address first;
    belay_address second;
    char printed[BELAY_ADDRESS_TEXT_BYTES];
    int port = (int)test_random_below(UINT16_MAX + 1);
    int error = belay_address_parse(&first, text, port);

    if (error) {
        EXPECT_EQ(error, -EINVAL);
        return false;
    }
    char *colon = strrchr(belay_address_format(&first, printed), ':');
    EXPECT(colon);
    EXPECT_EQ(strtol(colon + 1, NULL, 10), port);
    *colon = '\0';
    EXPECT_EQ(belay_address_parse(&second, printed, port), 0);
    EXPECT(first.size == second.size && !memcmp(&first.storage, &second.storage, first.size));
    return true;
}

TEST(a_host_is_refused_or_prints_back)
{
    fuzz((const char *const[]){"127.0.0.1", " localhost ", "::1", "[::ffff:10.0.0.255]",
                               "fe80::1%lo", "2001:db8:aaaa:bbbb:cccc:dddd:eeee:ffff%1", NULL},
         check_host);
}

static bool check_path(const char *text)
{
    belay_address address;
    char printed[BELAY_ADDRESS_TEXT_BYTES];
    int error = belay_address_unix(&address, text);

    EXPECT_EQ(error, !*text ? -EINVAL : strlen(text) > 107 ? -ENAMETOOLONG : 0);
    if (!error)
        EXPECT_STR_EQ(belay_address_format(&address, printed), text);
    return !error;
}

TEST(a_socket_path_is_refused_or_prints_back)
{
    fuzz((const char *const[]){"@", "@name", "/run/a server/its.socket", NULL}, check_path);
}

static bool check_figure(const char *text)
{
    const char *unit = NULL;
    double figure = figure_parse(text, &unit);

    if (isnan(figure))
        return false;
    EXPECT(isfinite(figure) && strpbrk(text, "0123456789"));
    EXPECT(unit && (!*unit || !strcmp(unit, "ns")));
    return true;
}

TEST(a_figure_is_missing_or_finite)
{
    fuzz((const char *const[]){"Requests/sec: 1,234,567.89", "p99.9 -1.02ms", "\033[0;32m.5 GiB",
                               "1e308 s", "7µs", "none", NULL},
         check_figure);
}
