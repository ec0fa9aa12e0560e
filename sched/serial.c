#include "sched/serial.h"

#include "sched/count.h"
#include "sched/heap.h"
#include "sched/wake.h"

struct belay__serial {
    atomic_size_t references;
    belay__spinlock lock; /* for the rest; taken inside a worker's lock */
    struct belay__task *holder;
    belay_list line; /* by the tasks' queue links */
};

struct belay__serial *belay__serial_of_owner(struct belay__worker *worker)
{
    struct belay__annex *annex = belay__task_annex(worker->task, worker->runtime);

    if (!annex || annex->serial)
        return annex ? annex->serial : NULL;
    annex->serial = belay__heap_alloc(sizeof *annex->serial);
    if (annex->serial) {
        *annex->serial = (struct belay__serial){.references = 1, .holder = worker->task};
        worker->task->serial = true;
    }
    return annex->serial;
}

void belay__serial_enrol(struct belay__task *task, struct belay__serial *serial)
{
    belay__count_up(&serial->references);
    task->annex->serial = serial;
    task->serial = true;
}

void belay__serial_release(struct belay__serial *serial)
{
    if (belay__count_down(&serial->references))
        belay__heap_free(serial);
}

BELAY__APART bool belay__serial_enter(struct belay__task *task)
{
    struct belay__serial *serial = task->annex->serial;

    belay__spin_lock(&serial->lock);
    if (!serial->holder)
        serial->holder = task;
    bool entered = serial->holder == task;
    if (!entered) {
        task->state = BELAY__EXCLUDED;
        belay_list_append(&serial->line, &task->link);
    }
    belay__spin_unlock(&serial->lock);
    return entered;
}

BELAY__APART void belay__serial_leave(struct belay__task *task)
{
    struct belay__serial *serial = task->annex->serial;
    struct belay__task *next = NULL;

    belay__spin_lock(&serial->lock);
    if (serial->line.first) {
        next = belay__task_of_link(serial->line.first);
        belay_list_remove(&serial->line, &next->link);
    }
    serial->holder = next;
    belay__spin_unlock(&serial->lock);

    if (next) {
        struct belay__worker *home = belay__task_lock(next, task->annex->runtime);
        belay__make_ready(home, next);
        belay__worker_unlock(home);
    }
}
