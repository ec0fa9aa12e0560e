/*
 * The biased lock, with an owner that takes the bias back as fast as visitors revoke it.
 */
#include "sched/base/lock.h"
#include "tests/deploy/filter.h"
#include "tests/support/tasks.h"

enum { VISITORS = 2 };

static struct belay__lock lock;
static volatile long count; /* under `lock`; not atomic, so that a second holder loses updates */
static atomic_int visitors_done;

static void count_slowly(int64_t ns)
{
    long seen = count;

    if (ns)
        test_compute(ns);
    EXPECT_EQ(count, seen);
    count = seen + 1;
}

static void *visit(void *unused)
{
    for (int i = 0; i < test_rounds(5000); i++) {
        if (i % 2 || !belay__lock_try_visit(&lock))
            belay__lock_visit(&lock);
        count_slowly(200);
        belay__lock_end_visit(&lock);
        if (i % 16)
            test_compute((int64_t)test_random_below(2000));
        else
            test_nap(1);
    }
    visitors_done++;
    return unused;
}

static void contend(bool loses_membarrier)
{
    pthread_t visitors[VISITORS];
    long entries = 0;

    belay__lock_prepare_process();
    belay__lock_bias(&lock);
    if (!belay__lock_is_biased(&lock))
        test_skip("this kernel has no membarrier()");
    if (loses_membarrier)
        refuse_call(SYS_membarrier);
    for (int i = 0; i < VISITORS; i++)
        visitors[i] = test_start_thread(visit, NULL);
    for (; visitors_done < VISITORS; entries++) {
        if (entries % 1000 == 999)
            belay__lock_unbias(&lock);
        else if (entries % 16 == 0 && !belay__lock_is_biased(&lock))
            belay__lock_bias(&lock);
        /* An owner that dawdles cannot notice a visitor, who then has to run the fence for it. */
        belay__lock_enter(&lock);
        count_slowly(entries % 512 ? 0 : BELAY_US(50));
        belay__lock_leave(&lock);
    }
    for (int i = 0; i < VISITORS; i++)
        test_join_thread(visitors[i]);
    EXPECT_EQ(count, entries + VISITORS * test_rounds(5000));
}

TEST(the_owner_and_its_visitors_exclude_each_other)
{
    contend(false);
}

TEST(they_still_do_once_membarrier_is_refused)
{
    contend(true);
}

static void *fail_to_visit(void *unused)
{
    /* The second finds the bias cleared, but must not take it for revoked. */
    for (int i = 0; i < 2; i++)
        EXPECT(!belay__lock_try_visit(&lock));
    return unused;
}

TEST(a_try_gives_up_while_the_owner_is_inside)
{
    belay__lock_prepare_process();
    for (int biased = 0; biased < 2; biased++) {
        if (biased)
            belay__lock_bias(&lock);
        belay__lock_enter(&lock);
        test_join_thread(test_start_thread(fail_to_visit, NULL));
        belay__lock_leave(&lock);
        EXPECT(belay__lock_try_visit(&lock));
        belay__lock_end_visit(&lock);
    }
}
