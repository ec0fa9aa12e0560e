/* Every scene, under a filter that allows only the system calls that docs/deploying.md lists. */
#include "sched/base/pool.h"
#include "tests/deploy/filter.h"
#include "tests/faults/scene.h"

#define COUNT(array) (int)(sizeof(array) / sizeof *(array))
#define SCENE_ADDRESS(name) &scene_##name,

static const int optional[] = {
#include "optional_calls.inc"
};

/* clang-format off */
static const int allowed[] = {
#include "needed_calls.inc"
#include "optional_calls.inc" /* NOLINT(readability-duplicate-include) */
    /* Those of the scenes themselves, and of Check. */
    SYS_accept, SYS_exit_group, SYS_memfd_create, SYS_mkdir, SYS_rmdir, SYS_timer_create,
    SYS_timer_delete, SYS_timer_settime,
};
/* clang-format on */

static void name_call(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)context;
    FAIL("system call %d is not in docs/deploying.md", info->si_syscall);
}

static void enter_sandbox(void)
{
#if defined(BELAY__ASAN) || defined(BELAY__TSAN)
    test_skip("a sanitizer makes calls of its own");
#elif !defined(__GLIBC__)
    test_skip("the list is of glibc's calls");
#endif
    struct sigaction action = {.sa_sigaction = name_call, .sa_flags = SA_SIGINFO};

    EXPECT_EQ(sigaction(SIGSYS, &action, NULL), 0);
    filter_calls(allowed, COUNT(allowed), SECCOMP_RET_ALLOW, SECCOMP_RET_TRAP);
}

struct dawdle {
    char unused;
};

/* Has the default hook report a stall. */
BELAY_STATIC_TASK(dawdle)
{
    BELAY_BEGIN;
    test_nap(BELAY_MS(20));
    BELAY_END;
}

static void play_all(void)
{
    static const struct scene *const scenes[] = {EACH_SCENE(SCENE_ADDRESS)};
    belay_config watchful = {.stall_ns = BELAY_MS(1)};

    EXPECT_EQ(belay_run(&watchful, dawdle), 0);
    for (int i = 0; i < COUNT(scenes); i++) {
        EXPECT_EQ(belay_run(test_config(2), scene_play, .scene = scenes[i]), 0);
        scene_audit(scenes[i], 0);
    }
}

TEST(the_listed_calls_are_enough)
{
    enter_sandbox();
    play_all();
}

TEST(the_optional_ones_may_all_be_refused)
{
    unsetenv("BELAY_DRIVER");
    filter_calls(optional, COUNT(optional), SECCOMP_RET_ERRNO | EPERM, SECCOMP_RET_ALLOW);
    enter_sandbox();
    play_all();
}
