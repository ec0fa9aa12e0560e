/*
 * Numbers that are no status, and values that do not fit their variables.
 */
#include <limits.h>

#include "tests/support/tasks.h"

#define EXPECT_REFUSED(op, text)                                              \
    do {                                                                      \
        test_forget_reports();                                                \
        EXPECT_AWAIT(op, -ERANGE);                                            \
        EXPECT_EQ(test_reports(BELAY_REPORT_MISUSE), 1);                      \
        EXPECT_CONTAINS(test_last_report(BELAY_REPORT_MISUSE).message, text); \
    } while (0)

/* Defines a task function that hands a number of one type to a macro. */
#define HANDS(name, type, macro) \
    struct name {                \
        type number;             \
    };                           \
    BELAY_STATIC_TASK(name)      \
    {                            \
        BELAY_BEGIN;             \
        macro(self->number);     \
        BELAY_END;               \
    }
#define AWAIT_READY(number) BELAY_AWAIT(belay_ready(number))

HANDS(return_int, int, BELAY_RETURN)
HANDS(return_unsigned, unsigned, BELAY_RETURN)
HANDS(return_long, int64_t, BELAY_RETURN)
HANDS(return_size, uint64_t, BELAY_RETURN)
HANDS(return_double, double, BELAY_RETURN)
HANDS(check_int, int, BELAY_CHECK)
HANDS(check_long, int64_t, BELAY_CHECK)
HANDS(ready_int, int, AWAIT_READY)
HANDS(ready_size, uint64_t, AWAIT_READY)

struct a_number_that_is_no_status_is_refused {
    belay_group group;
};

TEST_TASK(a_number_that_is_no_status_is_refused)
{
    BELAY_BEGIN;
    EXPECT_REFUSED(belay_call(return_int, .number = BELAY_CANCELLED - 1), "-65537");
    EXPECT_REFUSED(belay_call(return_int, .number = INT_MIN), "-2147483648");
    EXPECT_REFUSED(belay_call(return_unsigned, .number = UINT_MAX), "4294967295");
    EXPECT_REFUSED(belay_call(return_long, .number = INT64_C(1) << 32), "4294967296");
    EXPECT_REFUSED(belay_call(return_long, .number = -(INT64_C(1) << 32)), "-4294967296");
    EXPECT_REFUSED(belay_call(return_size, .number = UINT64_MAX), "1844674407370955");
    EXPECT_REFUSED(belay_call(return_double, .number = 1e10), "10000000000");
    EXPECT_REFUSED(belay_call(check_int, .number = BELAY_CANCELLED - 1), "-65537");
    EXPECT_REFUSED(belay_call(check_long, .number = INT64_C(1) << 31), "2147483648");
    EXPECT_REFUSED(belay_call(ready_int, .number = BELAY_CANCELLED - 1), "-65537");
    EXPECT_REFUSED(belay_call(ready_size, .number = UINT64_C(1) << 40), "1099511627776");
    BELAY_CHECK(belay_spawn(&self->group, return_int, .number = BELAY_CANCELLED - 1));
    EXPECT_AWAIT(belay_join(&self->group), -ERANGE);
    BELAY_END;
}

struct the_furthest_statuses_pass {
    int unused;
};

TEST_TASK(the_furthest_statuses_pass)
{
    BELAY_BEGIN;
    EXPECT_AWAIT(belay_call(return_long, .number = INT_MAX), INT_MAX);
    EXPECT_AWAIT(belay_call(return_size, .number = INT_MAX), INT_MAX);
    EXPECT_AWAIT(belay_call(return_long, .number = BELAY_CANCELLED), BELAY_CANCELLED);
    EXPECT_AWAIT(belay_call(check_long, .number = BELAY_CANCELLED + 1), BELAY_CANCELLED + 1);
    EXPECT_AWAIT(belay_call(check_long, .number = INT_MAX), 0);
    EXPECT_EQ(test_reports(BELAY_REPORT_MISUSE), 0);
    BELAY_END;
}

/* Defines a task function that awaits a value into a variable of one type, and returns that. */
#define RECEIVES(name, type)                                              \
    struct name {                                                         \
        int value;                                                        \
        type variable;                                                    \
    };                                                                    \
    BELAY_STATIC_TASK(name)                                               \
    {                                                                     \
        BELAY_BEGIN;                                                      \
        BELAY_DEFER(EXPECT(belay_outcome() >= 0 || self->variable == 0)); \
        BELAY_AWAIT_INTO(self->variable, belay_ready(self->value));       \
        BELAY_RETURN(self->variable);                                     \
        BELAY_END;                                                        \
    }

RECEIVES(into_bool, bool)
RECEIVES(into_char, int8_t)
RECEIVES(into_byte, uint8_t)
RECEIVES(into_short, short)
RECEIVES(into_float, float)
RECEIVES(into_size, size_t)

#define EXPECT_LARGEST(task, largest)                                             \
    do {                                                                          \
        EXPECT_AWAIT(belay_call(task, .value = (largest)), largest);              \
        EXPECT_REFUSED(belay_call(task, .value = (largest) + 1), "does not fit"); \
    } while (0)

struct a_value_that_does_not_fit_is_refused {
    int unused;
};

TEST_TASK(a_value_that_does_not_fit_is_refused)
{
    BELAY_BEGIN;
    EXPECT_LARGEST(into_bool, 1);
    EXPECT_LARGEST(into_char, INT8_MAX);
    EXPECT_LARGEST(into_byte, UINT8_MAX);
    EXPECT_LARGEST(into_short, SHRT_MAX);
    EXPECT_LARGEST(into_float, 1 << 24);
    EXPECT_AWAIT(belay_call(into_size, .value = INT_MAX), INT_MAX);
    BELAY_END;
}

static int resume_badly(belay_wait *wait, bool cancelled)
{
    (void)wait;
    return cancelled ? BELAY_CANCELLED : -70000;
}

static belay_op wait_badly(belay_await *await)
{
    static const belay_wait_type type = {"bad wait", resume_badly};

    belay_wake(belay_wait_begin(await, &type, NULL));
    return belay_park();
}

static int attempt_badly(const belay_case *what)
{
    return (int)what->number;
}

static int return_pending(void *unused)
{
    (void)unused;
    return BELAY_CANCELLED - 1;
}

struct a_programs_own_waits_are_checked {
    int result;
};

TEST_TASK(a_programs_own_waits_are_checked)
{
    BELAY_BEGIN;
    static const belay_case_type type = {.name = "bad case", .attempt = attempt_badly};

    EXPECT_AWAIT(belay_select(&self->result, {.type = &type, .number = INT_MIN}), 0);
    EXPECT_EQ(self->result, -ERANGE);
    EXPECT_EQ(test_reports(BELAY_REPORT_MISUSE), 1);
    EXPECT_REFUSED(wait_badly(BELAY_AWAITING), "-70000");
    EXPECT_REFUSED(belay_blocking(return_pending, NULL), "-65537");
    BELAY_END;
}
