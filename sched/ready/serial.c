#include "sched/ready/serial.h"

#include "sched/base/heap.h"
#include "sched/ready/wake.h"

/* Urgent turns in a row, after which the first of the others has one. */
enum { MOST_OVERTAKES = 128 };

struct belay__serial {
    atomic_size_t references;
    belay__spinlock lock;      /* for the rest; taken inside a worker's lock */
    struct belay__tcb *holder; /* in its turn, or on its way there through the urgent queue */
    struct belay__tcb *called; /* next of the ordinary tasks, and on its way through a run queue */
    belay_list urgent;         /* by the tasks' queue links; these have `woken` set */
    belay_list ordinary;
    unsigned overtakes; /* since an ordinary task last had a turn */
};

struct belay__serial *belay__serial_of_owner(struct belay__worker *worker)
{
    struct belay__extension *extension = belay__task_extension(worker->task, worker->runtime);

    if (!extension || extension->serial)
        return extension ? extension->serial : NULL;
    extension->serial = belay__heap_alloc(sizeof *extension->serial);
    if (extension->serial) {
        *extension->serial = (struct belay__serial){.references = 1, .holder = worker->task};
        worker->task->serial = true;
    }
    return extension->serial;
}

void belay__serial_share(struct belay__tcb *task, struct belay__serial *serial)
{
    belay__retain(&serial->references);
    task->extension->serial = serial;
    task->serial = true;
}

void belay__serial_release(struct belay__serial *serial)
{
    if (belay__release(&serial->references))
        belay__heap_free(serial);
}

static void line_up(struct belay__serial *serial, struct belay__tcb *task, bool urgent,
                    bool was_called)
{
    belay__task_set_state(task, BELAY__EXCLUDED);
    task->woken = urgent;
    if (urgent)
        belay_list_append(&serial->urgent, &task->link);
    else if (was_called)
        belay_list_prepend(&serial->ordinary, &task->link);
    else
        belay_list_append(&serial->ordinary, &task->link);
}

BELAY__NOINLINE bool belay__serial_enter(struct belay__tcb *task)
{
    struct belay__serial *serial = task->extension->serial;
    bool urgent = task->state == BELAY__URGENT && BELAY__RULE(urgent_token);

    belay__assert_locked(belay__this_worker);
    belay__spin_lock(&serial->lock);
    bool was_called = serial->called == task;
    if (was_called)
        serial->called = NULL;
    if (!serial->holder && (urgent || !serial->called)) {
        serial->holder = task;
        serial->overtakes = serial->called ? serial->overtakes + 1 : 0;
    }
    bool entered = serial->holder == task;
    if (!entered)
        line_up(serial, task, urgent, was_called);
    belay__spin_unlock(&serial->lock);
    return entered;
}

bool belay__serial_withdraw(struct belay__tcb *task)
{
    struct belay__serial *serial = task->extension->serial;

    belay__spin_lock(&serial->lock);
    bool withdraws = !task->woken && task != serial->holder && task != serial->called &&
                     BELAY__RULE(urgent_if_excluded);
    if (withdraws)
        belay_list_remove(&serial->ordinary, &task->link);
    belay__spin_unlock(&serial->lock);
    return withdraws;
}

static struct belay__tcb *take_first(belay_list *line)
{
    belay_link *first = line->first;

    if (!first)
        return NULL;
    belay_list_remove(line, first);
    return belay__task_of_link(first);
}

/* Returns the task that has the token from now on, or NULL if it is left free. */
static struct belay__tcb *next_holder(struct belay__serial *serial)
{
    if (serial->overtakes >= MOST_OVERTAKES && serial->ordinary.first && !serial->called &&
        BELAY__RULE(token_ration)) {
        serial->overtakes = 0;
        return take_first(&serial->ordinary);
    }
    if (serial->urgent.first && (serial->ordinary.first || serial->called))
        serial->overtakes++;
    return take_first(&serial->urgent);
}

BELAY__NOINLINE void belay__serial_leave(struct belay__tcb *task)
{
    struct belay__serial *serial = task->extension->serial;

    belay__assert_no_worker_locked();
    belay__spin_lock(&serial->lock);
    struct belay__tcb *holder = serial->holder = next_holder(serial);
    struct belay__tcb *next = holder;
    if (!holder && !serial->called)
        next = serial->called = take_first(&serial->ordinary);
    belay__spin_unlock(&serial->lock);
    if (!next)
        return;

    struct belay__worker *home = belay__task_lock(next, task->extension->runtime);
    /* The cancel of a task that has just been called could not withdraw it. */
    if (holder || belay__scope_cancelled(next->scope)) {
        belay__queue_push(&home->queue, next, BELAY__FOR_CANCEL);
        belay__unlock_with_urgent_work(home);
    } else {
        belay__make_ready(home, next);
        belay__worker_unlock(home);
    }
}
