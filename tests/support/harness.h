/*
 * Tests on Check, without the boilerplate. A test file holds only tests; main() is in harness.c.
 *
 *     #include "tests/support/harness.h"
 *
 *     TEST_ON_WORKERS(a_task_gives_its_value)
 *     {
 *         belay_config config = {.workers = workers};
 *         EXPECT_EQ(belay_run(&config, answer), 42);
 *     }
 *
 * Each test runs in a process of its own. `PROGRAM NAME` runs one test; with CK_FORK=no it stays
 * in the first process, for a debugger.
 */
#ifndef TESTS_SUPPORT_HARNESS_H
#define TESTS_SUPPORT_HARNESS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Runs once. */
#define TEST(name) TEST__DEFINE(name, (void), .run = test__##name)

/* Runs three times, with `int workers` as 1, 2 and 8. */
#define TEST_ON_WORKERS(name) TEST__DEFINE(name, (int workers), .run_on = test__##name)

/* Passes if it dies by SIGABRT, having written `text` somewhere in its standard error. */
#define TEST_ABORTS(name, text) \
    TEST__DEFINE(name, (void), .run = test__##name, .last_words = (text))

/*
 * Expectations end the test when they fail. Unlike ck_assert they cost nothing when they hold, and
 * any thread or task may use them. The comparisons take integers or pointers, evaluated once.
 */
#define EXPECT(condition) ((condition) ? (void)0 : FAIL("expected %s", #condition))
#define EXPECT_EQ(a, b) TEST__COMPARE(a, ==, b, #a, #b)
#define EXPECT_NE(a, b) TEST__COMPARE(a, !=, b, #a, #b)
#define EXPECT_LT(a, b) TEST__COMPARE(a, <, b, #a, #b)
#define EXPECT_LE(a, b) TEST__COMPARE(a, <=, b, #a, #b)
#define EXPECT_GT(a, b) TEST__COMPARE(a, >, b, #a, #b)
#define EXPECT_GE(a, b) TEST__COMPARE(a, >=, b, #a, #b)
#define EXPECT_STR_EQ(text, wanted) test_expect_text(__FILE__, __LINE__, text, wanted, true)
#define EXPECT_CONTAINS(text, part) test_expect_text(__FILE__, __LINE__, text, part, false)

/* Ends the test with a message in the style of printf. */
#define FAIL(...) test_fail(__FILE__, __LINE__, __VA_ARGS__)

/*
 * Ends the test as skipped, because this machine lacks something that it needs. A program whose
 * tests all skip exits with 77, which CTest shows as skipped.
 */
_Noreturn void test_skip(const char *reason);

/*
 * Random numbers, from any thread. Every test starts from the same seed, which BELAY_TEST_SEED
 * overrides and a failing run prints.
 */
uint64_t test_random(void);
uint64_t test_random_below(uint64_t bound);

/* The rest serves the macros above. */

struct test {
    const char *name;
    const char *file;
    int line;
    void (*run)(void);
    void (*run_on)(int workers);
    const char *last_words;
};

void test_register(const struct test *test);
_Noreturn void test_fail(const char *file, int line, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
void test_expect_text(const char *file, int line, const char *text, const char *wanted, bool whole);

#define TEST__DEFINE(id, parameters, ...)                                  \
    static void test__##id parameters;                                     \
    __attribute__((constructor)) static void test__register_##id(void)     \
    {                                                                      \
        static const struct test test__entry = {                           \
            .name = #id, .file = __FILE__, .line = __LINE__, __VA_ARGS__}; \
        test_register(&test__entry);                                       \
    }                                                                      \
    static void test__##id parameters

#define TEST__COMPARE(a, relation, b, a_text, b_text)                                      \
    do {                                                                                   \
        intmax_t test__a = (intmax_t)(a);                                                  \
        intmax_t test__b = (intmax_t)(b);                                                  \
        if (!(test__a relation test__b))                                                   \
            FAIL("expected %s %s %s, got %jd and %jd", a_text, #relation, b_text, test__a, \
                 test__b);                                                                 \
    } while (0)

#endif
