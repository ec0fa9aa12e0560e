#include "sched/ready/backstop.h"

#include <pthread.h>
#include <signal.h>

#include "sched/base/clock.h"

enum {
    PAUSE_NS = 1000000,
    STEPS_PER_PAUSE = 1024, /* a fraction of a CPU, which it may share with a worker */
    IDLE_PAUSES = 100,
};

static struct backstop {
    pthread_mutex_t lock; /* for the rest; taken inside a chore's lock */
    belay_list chores;
    size_t count;
    unsigned idle_pauses;
    pthread_t thread;
    bool joinable;
    bool running;
    bool unloading;
} backstop = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* The functions down to run_backstop() are called, and return, with the backstop's lock held. */

/* Takes a step of the first chore, or moves it to the back and returns false if it needs none. */
static bool help_first(unsigned *rounds)
{
    struct belay__chore *chore =
        BELAY_CONTAINER_OF(backstop.chores.first, struct belay__chore, link);
    belay__spinlock *lock = chore->lock;

    if (belay__relaxed(chore->steps) >= STEPS_PER_PAUSE || !BELAY__RULE(backstop)) {
        belay__relaxed_set(chore->steps, 0);
        belay_list_remove(&backstop.chores, &chore->link);
        belay_list_append(&backstop.chores, &chore->link);
        return false;
    }
    bool locked = belay__spin_try_lock(lock);
    pthread_mutex_unlock(&backstop.lock);
    if (locked) {
        belay__chore_step(chore);
        belay__spin_unlock(lock);
        *rounds = 0;
    } else {
        belay__spin_relax(rounds);
    }
    pthread_mutex_lock(&backstop.lock);
    return true;
}

static void help_all(void)
{
    unsigned rounds = 0;

    for (size_t left = backstop.count; left && backstop.chores.first;)
        left -= !help_first(&rounds);
}

/* It runs none of the program's code, so it takes no signals. */
static void *run_backstop(void *unused)
{
    const struct timespec pause = belay__timespec(PAUSE_NS);
    sigset_t all;

    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_setname_np(pthread_self(), "belay-backstop");

    pthread_mutex_lock(&backstop.lock);
    while (!backstop.unloading && (backstop.count || backstop.idle_pauses++ < IDLE_PAUSES)) {
        pthread_mutex_unlock(&backstop.lock);
        nanosleep(&pause, NULL);
        pthread_mutex_lock(&backstop.lock);
        help_all();
    }
    backstop.running = false;
    pthread_mutex_unlock(&backstop.lock);
    return unused;
}

static bool ensure_thread(void)
{
    if (backstop.running || backstop.unloading)
        return !backstop.unloading;
    if (backstop.joinable)
        pthread_join(backstop.thread, NULL); /* it has nothing left to do but return */
    backstop.running = pthread_create(&backstop.thread, NULL, run_backstop, NULL) == 0;
    backstop.joinable = backstop.running;
    return backstop.running;
}

bool belay__backstop_add(struct belay__chore *chore)
{
    /* The workers have it to themselves for at least one whole pause. */
    belay__relaxed_set(chore->steps, STEPS_PER_PAUSE);

    pthread_mutex_lock(&backstop.lock);
    bool added = ensure_thread();
    if (added) {
        belay_list_append(&backstop.chores, &chore->link);
        backstop.count++;
        backstop.idle_pauses = 0;
    }
    pthread_mutex_unlock(&backstop.lock);
    return added;
}

void belay__backstop_remove(struct belay__chore *chore)
{
    pthread_mutex_lock(&backstop.lock);
    belay_list_remove(&backstop.chores, &chore->link);
    backstop.count--;
    pthread_mutex_unlock(&backstop.lock);
}

/* The child has neither the thread nor the tasks that the chores are for. */
static void forget_in_child(void)
{
    backstop = (struct backstop){.lock = PTHREAD_MUTEX_INITIALIZER};
}

__attribute__((constructor)) static void prepare_for_forks(void)
{
    pthread_atfork(NULL, NULL, forget_in_child);
}

/* The thread must not outlive its code. */
__attribute__((destructor)) static void stop_backstop(void)
{
    pthread_mutex_lock(&backstop.lock);
    bool joinable = backstop.joinable;
    backstop.unloading = true;
    pthread_mutex_unlock(&backstop.lock);
    if (joinable)
        pthread_join(backstop.thread, NULL);
}
