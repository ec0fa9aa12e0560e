#include "sched/ready/serial.h"

#include "sched/base/heap.h"
#include "sched/ready/wake.h"

struct belay__serial {
    atomic_size_t references;
    belay__spinlock lock; /* for the rest; taken inside a worker's lock */
    struct belay__tcb *holder;
    belay_list waiting; /* by the tasks' queue links */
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

BELAY__NOINLINE bool belay__serial_enter(struct belay__tcb *task)
{
    struct belay__serial *serial = task->extension->serial;

    belay__assert_locked(belay__this_worker);
    belay__spin_lock(&serial->lock);
    if (!serial->holder)
        serial->holder = task;
    bool entered = serial->holder == task;
    if (!entered) {
        belay__task_set_state(task, BELAY__EXCLUDED);
        belay_list_append(&serial->waiting, &task->link);
    }
    belay__spin_unlock(&serial->lock);
    return entered;
}

BELAY__NOINLINE void belay__serial_leave(struct belay__tcb *task)
{
    struct belay__serial *serial = task->extension->serial;

    belay__assert_no_worker_locked();
    belay__spin_lock(&serial->lock);
    belay_link *first = serial->waiting.first;
    struct belay__tcb *next = first ? belay__task_of_link(first) : NULL;
    if (first)
        belay_list_remove(&serial->waiting, first);
    serial->holder = next;
    belay__spin_unlock(&serial->lock);

    if (next) {
        struct belay__worker *home = belay__task_lock(next, task->extension->runtime);
        belay__make_ready(home, next);
        belay__worker_unlock(home);
    }
}
