/*
 * Tasks, waits and an error hook that many tests need. Each test has a process of its own, so the
 * counts here start at zero.
 */
#ifndef TESTS_SUPPORT_TASKS_H
#define TESTS_SUPPORT_TASKS_H

#include <belay.h>
#include <pthread.h>
#include <stdatomic.h>

#include "tests/support/harness.h"

/* Longer than any test. */
#define TEST_HOUR BELAY_SEC(3600)

/* The size of a heavy test: `most`, or less if BELAY_TEST_BRIEF is set, as under emulation. */
int test_count(int most);

/* How often to repeat a race: test_count(quick) times, or many more if BELAY_TEST_LONG is set. */
int test_rounds(int quick);

/* An error hook that counts the reports and keeps the latest of each kind, and settings with it. */
void test_hook(const belay_report *report, void *context);
const belay_config *test_config(int workers);
int test_reports(belay_report_kind kind);
belay_report test_last_report(belay_report_kind kind);

/* The first few kilobytes of the reports, one to a line: all of them, or those of errors. */
const char *test_transcript(void);
const char *test_complaints(void);

void test_forget_reports(void);

/* Runs a task on `workers`, and expects it to give 0. */
#define TEST_RUN(...) EXPECT_EQ(belay_run(test_config(workers), __VA_ARGS__), 0)

/* Defines a test whose body is that of a task function. `struct name` must come first. */
#define TEST_TASK(name)         \
    BELAY_DECLARE_STATIC(name); \
    TEST_ON_WORKERS(name)       \
    {                           \
        TEST_RUN(name);         \
    }                           \
    BELAY_STATIC_TASK(name)

/* Awaits an operation and expects this status of it. */
#define EXPECT_AWAIT(op, wanted)         \
    do {                                 \
        int test__status;                \
        BELAY_OBSERVE(test__status, op); \
        EXPECT_EQ(test__status, wanted); \
    } while (0)

/* Waits, in a task and through any cancel, for a condition that nothing signals. */
#define AWAIT_UNTIL(condition) \
    while (!(condition))       \
    BELAY_AWAIT(belay_shield(belay_sleep(BELAY_US(10))))

/* The same without an await: for a plain thread, or a task that is to keep its worker stuck. */
#define BLOCK_UNTIL(condition) \
    while (!(condition))       \
    test_nap(BELAY_US(10))

void test_nap(int64_t ns);

/* Keeps the CPU for this long. */
void test_compute(int64_t ns);

pthread_t test_start_thread(void *(*function)(void *), void *argument);
void test_join_thread(pthread_t thread);

/* What became of some test_park tasks. */
struct test_tally {
    atomic_int parked;
    atomic_int cancelled;
    atomic_int ended;
    atomic_int cause; /* of the latest to be cancelled, like `code` */
    atomic_int code;
};

/*
 * Waits until it is cancelled, cleans up in a shield for `cleanup_ns`, and passes the cancellation
 * on, or fails with `error` if that is set.
 */
struct test_park {
    struct test_tally *tally;
    int64_t cleanup_ns;
    int error;
};
BELAY_DECLARE(test_park);

/* Ends with `status`, and meets no checkpoint. It adds one to `runs`, which may be NULL. */
struct test_give {
    int status;
    atomic_int *runs;
};
BELAY_DECLARE(test_give);

/* A gate that lets one task pass for each time that any thread opens it. */
struct test_gate {
    pthread_mutex_t lock;
    belay_list line;
    size_t passes;
};
#define TEST_GATE_INIT ((struct test_gate){.lock = PTHREAD_MUTEX_INITIALIZER})

void test_gate_open(struct test_gate *gate);

/* Operation: passes the gate, or gives -EAGAIN once `deadline_ns` has come. */
#define test_gate_pass_by(gate, deadline_ns) test_gate_op(BELAY_AWAITING, gate, deadline_ns)
#define test_gate_pass(gate) test_gate_pass_by(gate, BELAY_FOREVER)
belay_op test_gate_op(belay_await *await, struct test_gate *gate,
                      int64_t deadline_ns) BELAY_MUST_USE;

#endif
