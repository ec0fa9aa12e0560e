/*
 * Every scene on real threads, cancelled or dropped at a random moment, and disturbed meanwhile:
 * by the smallest ring and pool, by signals that interrupt system calls, by being stopped and
 * continued, and by children that fork and exec.
 */
#include "tests/faults/scene.h"

#include <dirent.h>
#include <sys/wait.h>

enum { WORKERS = 3 };

/* Gives how long it took. */
static int64_t play(const struct scene *scene, const belay_config *config, int64_t limit_ns)
{
    belay_runtime *runtime;
    belay_task *task;
    int status;

    EXPECT_EQ(belay_runtime_start(&runtime, config), 0);
    int64_t start_ns = belay_now();
    EXPECT_EQ(belay_submit(runtime, &task, scene_play, .scene = scene), 0);
    int error = belay_task_wait_blocking(task, limit_ns, &status);
    if (error) {
        EXPECT_EQ(error, -ETIMEDOUT);
        EXPECT_GE(belay_now() - start_ns, limit_ns);
        belay_scope_cancel_with(belay_task_scope(task), .grace_ns = (int64_t)test_random_below(2));
        EXPECT_EQ(belay_task_wait_blocking(task, BELAY_FOREVER, &status), 0);
    }
    int64_t took_ns = belay_now() - start_ns;
    belay_task_release(task);
    EXPECT_EQ(belay_runtime_stop(runtime, BELAY_FOREVER), 0);

    if (!error || status != -ECANCELED)
        EXPECT_EQ(status, 0);
    scene_audit(scene, status);
    return took_ns;
}

#define SCENE_ADDRESS(name) &scene_##name,

static void play_all(belay_config config)
{
    static const struct scene *const scenes[] = {EACH_SCENE(SCENE_ADDRESS)};

    config.on_error = test_config(0)->on_error;
    config.error_context = test_config(0)->error_context;
    for (size_t i = 0; i < sizeof scenes / sizeof(struct scene *); i++) {
        int64_t whole_ns = play(scenes[i], &config, BELAY_FOREVER);

        for (int round = 0; round < test_rounds(4); round++)
            play(scenes[i], &config, (int64_t)test_random_below(whole_ns));
    }
    EXPECT_EQ(test_reports(BELAY_REPORT_MISUSE), 0);
}

static atomic_bool finished;
static atomic_int disturbances;

static void play_all_beside(void *(*disturb)(void *))
{
    int descriptors = count_descriptors();
    pthread_t thread = test_start_thread(disturb, NULL);

    play_all((belay_config){.workers = WORKERS});
    finished = true;
    test_join_thread(thread);
    EXPECT_GT(disturbances, 0);
    EXPECT_EQ(count_descriptors(), descriptors);
}

TEST_ON_WORKERS(the_smallest_ring_and_pool_lose_nothing)
{
    int descriptors = count_descriptors();

    play_all(cramped_config(workers));
    EXPECT_EQ(count_descriptors(), descriptors);
}

static void count_signal(int number)
{
    (void)number;
    disturbances++;
}

static void *signal_every_thread(void *unused)
{
    while (!finished) {
        DIR *threads = opendir("/proc/self/task");

        EXPECT(threads);
        for (const struct dirent *entry; (entry = readdir(threads));) {
            pid_t thread = (pid_t)strtol(entry->d_name, NULL, 10);

            if (thread > 0 && thread != gettid())
                tgkill(getpid(), thread, SIGUSR1);
        }
        closedir(threads);
        test_nap(BELAY_US(50));
    }
    return unused;
}

TEST(signals_that_interrupt_calls_go_unnoticed)
{
    /* With no SA_RESTART, whatever can give EINTR does. */
    EXPECT_EQ(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL), 0);
    play_all_beside(signal_every_thread);
}

static void expect_success_of(pid_t child)
{
    int status;

    EXPECT_EQ(waitpid(child, &status, 0), child);
    EXPECT_EQ(status, 0);
}

/* A stop lasts long enough for every worker to look stuck, and for timers to pile up. */
static void *stop_and_continue(void *unused)
{
    pid_t parent = getpid();

    for (; !finished; disturbances++) {
        pid_t child = fork();

        EXPECT_GE(child, 0);
        if (child == 0) {
            close_range(0, ~0U, 0);
            kill(parent, SIGSTOP);
            test_nap(BELAY_MS(3));
            kill(parent, SIGCONT);
            _exit(EXIT_SUCCESS);
        }
        expect_success_of(child);
        test_nap(BELAY_MS(2));
    }
    return unused;
}

TEST(being_stopped_and_continued_goes_unnoticed)
{
    play_all_beside(stop_and_continue);
}

/* Until it execs, a child keeps alive every socket that the parent closes. */
static void *fork_and_exec(void *unused)
{
    for (; !finished; disturbances++) {
        pid_t child = fork();

        EXPECT_GE(child, 0);
        if (child == 0) {
            execl("/bin/sh", "sh", "-c",
                  "! ls -l /proc/$$/fd 2>&1 | grep -E ' ([3-9]|[1-9][0-9]+) -> "
                  "(anon_inode|socket|/tmp/belay-scene)'",
                  NULL);
            _exit(EXIT_FAILURE);
        }
        expect_success_of(child);
    }
    return unused;
}

TEST(children_inherit_nothing_and_disturb_nothing)
{
    play_all_beside(fork_and_exec);
}
