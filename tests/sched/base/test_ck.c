/* Under ThreadSanitizer, these fail if sched/base/atomics.h stops showing it ck's ordering. */
#include "sched/base/atomics.h"
#include "tests/support/harness.h"

#include <pthread.h>
#include <sched.h>

enum { ITEMS = 1000 };

static ck_spinlock_t lock = CK_SPINLOCK_INITIALIZER;
static int total;

static ck_stack_t stack;
static struct item {
    ck_stack_entry_t link;
    int value;
} items[ITEMS];

static void *add_under_lock(void *unused)
{
    for (int i = 0; i < ITEMS; i++) {
        ck_spinlock_lock(&lock);
        total++;
        ck_spinlock_unlock(&lock);
    }
    return unused;
}

TEST(a_spinlock_orders_plain_accesses)
{
    pthread_t thread;
    EXPECT_EQ(pthread_create(&thread, NULL, add_under_lock, NULL), 0);
    add_under_lock(NULL);
    pthread_join(thread, NULL);
    EXPECT_EQ(total, 2 * ITEMS);
}

static void *push_items(void *unused)
{
    for (int i = 0; i < ITEMS; i++) {
        items[i].value = 1;
        ck_stack_push_upmc(&stack, &items[i].link);
    }
    return unused;
}

TEST(a_stack_publishes_its_items)
{
    pthread_t thread;
    EXPECT_EQ(pthread_create(&thread, NULL, push_items, NULL), 0);
    for (int received = 0; received < ITEMS; sched_yield()) {
        for (ck_stack_entry_t *link = ck_stack_batch_pop_upmc(&stack); link; link = link->next) {
            EXPECT_EQ(((struct item *)link)->value, 1);
            received++;
        }
    }
    pthread_join(thread, NULL);
}
