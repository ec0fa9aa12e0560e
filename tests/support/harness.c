#include "tests/support/harness.h"

#include <check.h>
#include <errno.h>
#include <inttypes.h>
#include <liburing.h>
#include <pthread.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "sched/base/checks.h"

enum {
    MAX_TESTS = 1024,
    TIMEOUT_S = 60, /* only there to end a hang; CK_TIMEOUT_MULTIPLIER scales it */
    EXIT_SKIPPED = 77,
    MAX_RUNS = 3, /* of one test */
};

static const int worker_counts[MAX_RUNS] = {1, 2, 8};
static const char *const labels[MAX_RUNS] = {" (1 worker)", " (2 workers)", " (8 workers)"};

static const struct test *tests[MAX_TESTS];
static int test_count;
static char names[MAX_TESTS * MAX_RUNS][160];
static const struct test *running;
static const char *running_name;
static bool forks;
static atomic_int *skips; /* shared with the tests' processes, since Check has no such result */
static uint64_t seed = 1;
static _Atomic uint64_t draws;

void test_register(const struct test *test)
{
    if (test_count == MAX_TESTS) {
        fprintf(stderr, "%s: more than %d tests\n", test->file, MAX_TESTS);
        exit(EXIT_FAILURE);
    }
    tests[test_count++] = test;
}

void test_fail(const char *file, int line, const char *format, ...)
{
    /* Never unlocked: the first thread to fail speaks, and ends the process. */
    static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER;
    pthread_mutex_lock(&first);

    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    _ck_assert_failed(file, line, "", "%s", message);
    _exit(EXIT_FAILURE);
}

void test_expect_text(const char *file, int line, const char *text, const char *wanted, bool whole)
{
    if (!text)
        test_fail(file, line, "expected \"%s\", got NULL", wanted);
    if (whole ? strcmp(text, wanted) != 0 : !strstr(text, wanted))
        test_fail(file, line, "expected \"%s\"%s \"%s\"", wanted, whole ? ", got" : " in", text);
}

void test_skip(const char *reason)
{
    dprintf(STDOUT_FILENO, "SKIPPED: %s: %s\n", running_name, reason);
    ++*skips;
    _exit(forks ? EXIT_SUCCESS : EXIT_SKIPPED);
}

/* SplitMix64. Relaxed, so that drawing a number hides no race from ThreadSanitizer. */
uint64_t test_random(void)
{
    uint64_t draw = atomic_fetch_add_explicit(&draws, 1, memory_order_relaxed);
    uint64_t bits = seed + draw * 0x9e3779b97f4a7c15;
    bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
    return bits ^ (bits >> 31);
}

uint64_t test_random_below(uint64_t bound)
{
    return test_random() % bound;
}

/* Runs inside abort(), not at an arbitrary point, so it may call what it likes. */
static void check_last_words(int signal_number)
{
    static char said[1 << 16];
    (void)signal_number;
    ssize_t length = pread(STDERR_FILENO, said, sizeof said - 1, 0);
    said[length > 0 ? length : 0] = '\0';
    test_expect_text(running->file, running->line, said, running->last_words, false);
    _exit(EXIT_SUCCESS);
}

/* Any failed assertion aborts, so the signal alone would prove little. */
static void listen_for_last_words(void)
{
    EXPECT_EQ(dup2(memfd_create("stderr", 0), STDERR_FILENO), STDERR_FILENO);
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = check_last_words}, NULL);
}

/* Check passes a test one number, so that names both the test and its count of workers. */
static void run_test(int number)
{
#ifndef NDEBUG
    belay__rule_off = getenv("BELAY_TEST_RULE_OFF");
#endif
    running = tests[number / MAX_RUNS];
    running_name = names[number];
    if (running->last_words)
        listen_for_last_words();
    if (running->run_on)
        running->run_on(worker_counts[number % MAX_RUNS]);
    else
        running->run();
    if (running->last_words)
        test_fail(running->file, running->line, "expected an abort");
}

/* Each run is a case of its own, so that Check's results name the count of workers. */
static void add_test(Suite *suite, int index)
{
    static TTest runs[MAX_TESTS];
    const struct test *test = tests[index];

    runs[index] = (TTest){test->name, run_test, test->file, test->line};
    for (int i = 0; i < (test->run_on ? MAX_RUNS : 1); i++) {
        int number = index * MAX_RUNS + i;

        snprintf(names[number], sizeof names[number], "%s%s", test->name,
                 test->run_on ? labels[i] : "");
        TCase *tcase = tcase_create(names[number]);
        tcase_set_timeout(tcase, TIMEOUT_S);
        tcase_add_loop_test(tcase, &runs[index], number, number + 1);
        suite_add_tcase(suite, tcase);
    }
}

/* Containers often forbid io_uring. The same tests also run on epoll. */
static bool needs_forbidden_io_uring(void)
{
    const char *driver = getenv("BELAY_DRIVER");
    if (!driver || strcmp(driver, "io_uring") != 0)
        return false;
    struct io_uring ring;
    int status = io_uring_queue_init(1, &ring, 0);
    if (status == 0)
        io_uring_queue_exit(&ring);
    return status == -EPERM || status == -ENOSYS;
}

static bool read_seed(void)
{
    const char *text = getenv("BELAY_TEST_SEED");
    if (!text)
        return true;
    char *end;
    seed = strtoull(text, &end, 0);
    return end != text && *end == '\0';
}

static void print_failures(SRunner *runner)
{
    TestResult **failures = srunner_failures(runner);

    for (int i = 0; i < srunner_ntests_failed(runner); i++)
        printf("FAILED: %s: %s:%d: %s\n", tr_tcname(failures[i]), tr_lfile(failures[i]),
               tr_lno(failures[i]), tr_msg(failures[i]));
    free(failures);
}

/* In place of Check's totals, which count a skip as a pass. Returns the exit status. */
static int report(SRunner *runner)
{
    int ran = srunner_ntests_run(runner);
    int failed = srunner_ntests_failed(runner);

    if (failed) {
        print_failures(runner);
        printf("BELAY_TEST_SEED=%" PRIu64 "\n", seed);
    }
    if (ran == 0)
        puts("No test ran.");
    printf("%d passed, %d failed, %d skipped\n", ran - failed - *skips, failed, *skips);
    if (failed || ran == 0)
        return EXIT_FAILURE;
    return *skips == ran ? EXIT_SKIPPED : EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
    if (argc > 2 || !read_seed()) {
        fprintf(stderr, "usage: [BELAY_TEST_SEED=NUMBER] %s [TEST]\n", argv[0]);
        return EXIT_FAILURE;
    }
    if (needs_forbidden_io_uring()) {
        puts("SKIPPED: this machine does not allow io_uring");
        return EXIT_SKIPPED;
    }

    skips = mmap(NULL, sizeof *skips, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (skips == MAP_FAILED) {
        perror("mmap");
        return EXIT_FAILURE;
    }

    Suite *suite = suite_create(program_invocation_short_name);
    for (int i = 0; i < test_count; i++)
        if (argc == 1 || strcmp(argv[1], tests[i]->name) == 0)
            add_test(suite, i);
    SRunner *runner = srunner_create(suite);
    forks = srunner_fork_status(runner) == CK_FORK;
    srunner_run_all(runner, CK_SILENT);
    int status = report(runner);
    srunner_free(runner);
    return status;
}
