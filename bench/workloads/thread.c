/* What a plain thread does with a runtime: starts and stops it, and hands it work. */
#include "bench/workloads/catalogue.h"

#include <semaphore.h>
#include <stdatomic.h>

/* Counts the items that tasks have dealt with, and posts `done` when none are left. */
struct countdown {
    _Atomic int64_t sum, left;
    sem_t done;
};

static void countdown_add(struct countdown *countdown, int64_t item)
{
    countdown->sum += item;
    if (--countdown->left == 0)
        sem_post(&countdown->done);
}

static void countdown_wait(struct countdown *countdown)
{
    while (sem_wait(&countdown->done) != 0)
        continue;
}

struct counter {
    struct countdown *countdown;
    int64_t item;
};

BELAY_STATIC_TASK(counter)
{
    BELAY_BEGIN;
    countdown_add(self->countdown, self->item);
    BELAY_END;
}

struct drain {
    struct countdown *countdown;
    belay_channel *channel;
    int64_t item;
    int received;
};

BELAY_STATIC_TASK(drain)
{
    BELAY_BEGIN;
    for (;;) {
        BELAY_AWAIT_INTO(self->received, belay_channel_receive(self->channel, &self->item));
        if (!self->received)
            break;
        countdown_add(self->countdown, self->item);
    }
    BELAY_END;
}

struct count_workers {
    char unused;
};

BELAY_STATIC_TASK(count_workers)
{
    BELAY_BEGIN;
    BELAY_RETURN((int)belay_worker_count());
    BELAY_END;
}

/* Also settles the trial's number of workers. */
static void start_and_stop(struct trial *trial)
{
    belay_config config = trial_config(trial);
    int workers = must(belay_run(&config, count_workers), "run a task");

    check(workers == trial->parameters.workers || !trial->parameters.workers,
          "the runtime had the wrong number of workers");
    trial->parameters.workers = workers;
}

static void startup(struct trial *trial)
{
    start_and_stop(trial);
    while (next_round(trial))
        start_and_stop(trial);
}

struct outsider {
    belay_runtime *runtime;
    belay_channel *channel;
    struct countdown countdown;
};

/* Hands over the items in batches, and waits for each batch. */
static void submit_rounds(struct trial *trial, int64_t batch,
                          int (*submit)(struct outsider *outsider, int64_t item))
{
    struct outsider outsider = {.channel = allocated(belay_channel_new(sizeof(int64_t), 1024))};

    start_and_stop(trial);
    belay_config config = trial_config(trial);
    sem_init(&outsider.countdown.done, 0, 0);
    must(belay_runtime_start(&outsider.runtime, &config), "start a runtime");
    must(belay_runtime_spawn(outsider.runtime, drain, .countdown = &outsider.countdown,
                             .channel = outsider.channel),
         "spawn");
    while (next_round(trial)) {
        outsider.countdown.sum = 0;
        for (int64_t first = 0; first < trial->items; first += batch) {
            outsider.countdown.left = batch;
            for (int64_t item = first; item < first + batch; item++)
                must(submit(&outsider, item), "hand over an item");
            countdown_wait(&outsider.countdown);
        }
        check(outsider.countdown.sum == sum_below(trial->items), "an item was lost or repeated");
    }
    must(belay_runtime_stop(outsider.runtime, BELAY_FOREVER), "stop a runtime");
    belay_channel_release(outsider.channel);
}

static int submit_task(struct outsider *outsider, int64_t item)
{
    return belay_runtime_spawn(outsider->runtime, counter, .countdown = &outsider->countdown,
                               .item = item);
}

static int submit_item(struct outsider *outsider, int64_t item)
{
    return belay_channel_send_blocking(outsider->channel, &item, BELAY_FOREVER);
}

static void thread_spawn(struct trial *trial)
{
    submit_rounds(trial, trial->items, submit_task);
}

static void thread_call(struct trial *trial)
{
    submit_rounds(trial, 1, submit_task);
}

static void thread_send(struct trial *trial)
{
    submit_rounds(trial, trial->items, submit_item);
}

const struct workload thread_workloads[] = {
    {"startup", "Start a runtime, run one task and stop it", TIME_PER_ROUND, .function = startup,
     .starts_runtimes = true},
    {"thread-spawn", "Spawn one of N tasks from a plain thread", TIME_PER_ITEM,
     .function = thread_spawn, .starts_runtimes = true, .n = 200000},
    {"thread-call", "The same, waiting for each", TIME_PER_ITEM, .function = thread_call,
     .starts_runtimes = true, .n = 5000},
    {"thread-send", "Send one of N items from a plain thread to a task", TIME_PER_ITEM,
     .function = thread_send, .starts_runtimes = true, .n = 200000},
    {0},
};
