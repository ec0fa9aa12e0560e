/*
 * Select. It holds one object's lock at a time, so it needs no order among them, and any kind of
 * object can take part.
 *
 * A *round* attempts each case, watches them all, and parks. A wake is only a grant, and the
 * task itself chooses among the grants, so exactly one takes effect. The exception is a
 * rendezvous, in which the other side commits both. For its sake each round has one `winner`:
 *
 *   NULL -> a watch   belay__watch_claim(): that case has happened, even if a cancel follows
 *   NULL -> &nobody   the task is ending the round, and will choose for itself
 */
#include "sched/sync/select.h"

#include "sched/scope/last_look.h"
#include "sched/state/worker.h"

#include <stdatomic.h>

struct selection {
    /* Shared with the wakers. */
    _Atomic(belay_watch *) winner;
    atomic_bool woken;
    belay_wait *wait;

    /* The selecting task's own. */
    int *result;
    int64_t deadline_ns; /* Of its earliest timer. */
    size_t count;
    size_t start; /* The case that it looks at first. */
    belay_watch watches[];
};

static belay_watch nobody;

void belay_watch_wake(belay_watch *watch)
{
    struct selection *selection = watch->belay__select;

    watch->belay__woken = true;
    /* Relaxed: the home's lock in belay_wake() carries it to was_woken() in the task's next turn.
     */
    atomic_store_explicit(&selection->woken, true, memory_order_relaxed);
    belay_wake(selection->wait);
}

void belay__wake_select(void *watch)
{
    belay_watch_wake(watch);
}

/* Returns the earlier winner, or NULL if `watch` has become it. */
static belay_watch *decide(struct selection *selection, belay_watch *watch)
{
    belay_watch *winner = NULL;

    /* Relaxed: it only picks. What the winning case did is ordered by its object's lock. */
    atomic_compare_exchange_strong_explicit(&selection->winner, &winner, watch,
                                            memory_order_relaxed, memory_order_relaxed);
    return winner;
}

bool belay__watch_claim(belay_watch *watch)
{
    return !decide(watch->belay__select, watch);
}

bool belay__watch_is_decided(const belay_watch *watch)
{
    struct selection *selection = watch->belay__select;

    /* Relaxed: if this is stale, the caller's belay__watch_claim() fails instead. */
    return atomic_load_explicit(&selection->winner, memory_order_relaxed) != NULL;
}

/* A plain rotation would fall into step with a loop that alternates between two selects. */
static size_t random_below(size_t bound)
{
    static _Thread_local uint64_t state;

    state = state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (size_t)((state >> 32) * bound >> 32);
}

static size_t nth_index(size_t start, size_t n, size_t count)
{
    return start + n < count ? start + n : start + n - count;
}

/* If the case has happened, stores its status and returns its index; else BELAY_STILL_WAITING. */
static int choose(int *result, size_t index, int status)
{
    if (status == BELAY_STILL_WAITING)
        return status;
    *result = belay__signed_status(status);
    return (int)index;
}

/* The cases lie `stride` bytes apart: in the caller's array, or each at the start of its watch. */
static int attempt_all(const belay_case *cases, size_t stride, size_t count, size_t start,
                       int *result)
{
    int chosen = BELAY_STILL_WAITING;

    for (size_t n = 0; n < count && chosen < 0; n++) {
        size_t index = nth_index(start, n, count);
        const belay_case *what = (const void *)((const char *)cases + index * stride);

        if (what->type)
            chosen = choose(result, index, what->type->attempt(what));
    }
    return chosen;
}

static void watch_all(struct selection *selection)
{
    /* Relaxed: no watch is in force, and the lock of each publishes these. */
    atomic_store_explicit(&selection->winner, NULL, memory_order_relaxed);
    atomic_store_explicit(&selection->woken, false, memory_order_relaxed);
    for (size_t index = 0; index < selection->count; index++) {
        belay_watch *watch = &selection->watches[index];
        const belay_case_type *type = watch->what.type;

        watch->belay__woken = false;
        if (type && type->watch)
            type->watch(watch);
    }
}

/* Returns the case's result if it has happened, and otherwise BELAY_STILL_WAITING. */
static int end_watch(belay_watch *watch, bool take)
{
    const belay_case_type *type = watch->what.type;

    if (!type)
        return BELAY_STILL_WAITING;
    if (type->watch) {
        int status = type->unwatch(watch, take);

        if (status != BELAY_STILL_WAITING || !watch->belay__woken)
            return status;
    }
    return take ? type->attempt(&watch->what) : BELAY_STILL_WAITING;
}

/* Returns the index of the case that has happened, or BELAY_STILL_WAITING. */
static int end_round(struct selection *selection, bool cancelled)
{
    const belay_watch *winner = decide(selection, &nobody);
    int chosen = BELAY_STILL_WAITING;

    for (size_t n = 0; n < selection->count; n++) {
        size_t index = nth_index(selection->start, n, selection->count);
        bool take = !winner && !cancelled && chosen < 0;
        int status = end_watch(&selection->watches[index], take);

        if (status != BELAY_STILL_WAITING)
            chosen = choose(selection->result, index, status);
    }
    return chosen;
}

static bool was_woken(struct selection *selection)
{
    /* Relaxed: see belay_watch_wake(). Each object's lock orders what happened to it. */
    return atomic_load_explicit(&selection->woken, memory_order_relaxed) ||
           (selection->deadline_ns != BELAY_FOREVER && belay_now() >= selection->deadline_ns);
}

static size_t selection_bytes(size_t count)
{
    return sizeof(struct selection) + count * sizeof(belay_watch);
}

static int resume(belay_wait *wait, bool cancelled)
{
    struct selection *selection = wait->object;

    if (!cancelled && !was_woken(selection) && !belay__is_last_look())
        return BELAY_STILL_WAITING;
    int chosen = end_round(selection, cancelled);
    if (chosen < 0)
        chosen = cancelled ? BELAY_CANCELLED
                           : attempt_all(&selection->watches[0].what, sizeof(belay_watch),
                                         selection->count, selection->start, selection->result);
    if (chosen == BELAY_STILL_WAITING)
        watch_all(selection);
    else
        belay__free(selection, selection_bytes(selection->count));
    return chosen;
}

static int64_t earliest_timer(const belay_case *cases, size_t count)
{
    int64_t earliest_ns = BELAY_FOREVER;

    for (const belay_case *what = cases; what < cases + count; what++) {
        int64_t due_ns = what->type && what->type->due_ns ? what->type->due_ns(what) : earliest_ns;

        if (due_ns < earliest_ns)
            earliest_ns = due_ns;
    }
    return earliest_ns;
}

static belay_op park(belay_await *await, int *result, const belay_case *cases, size_t count,
                     size_t start)
{
    static const belay_wait_type type = {"select", resume};
    struct selection *selection = belay__alloc(selection_bytes(count));

    if (!selection)
        return belay_ready(-ENOMEM);
    selection->wait = belay_wait_begin(await, &type, selection);
    if (!selection->wait) {
        belay__free(selection, selection_bytes(count));
        return belay_ready(-ENOMEM);
    }
    selection->result = result;
    selection->count = count;
    selection->start = start;
    for (size_t index = 0; index < count; index++) {
        selection->watches[index].what = cases[index];
        selection->watches[index].belay__select = selection;
    }
    selection->deadline_ns = earliest_timer(cases, count);
    if (selection->deadline_ns != BELAY_FOREVER)
        belay_wake_at(selection->wait, selection->deadline_ns);
    watch_all(selection);
    return belay_park();
}

belay_op belay_select_op(belay_await *await, int *result, const belay_case *cases, size_t count,
                         belay_select_order order)
{
    if (!result || count > BELAY_MAX_SELECT_CASES)
        return belay_ready(-EINVAL);
    belay_await_check_pointer(await, result);
    for (size_t index = 0; index < count; index++) {
        belay_await_check_pointer(await, cases[index].object);
        belay_await_check_pointer(await, cases[index].item);
    }
    if (belay_await_cancelled(await))
        return belay_ready(BELAY_CANCELLED);

    size_t start = order == BELAY_SELECT_FAIR ? random_below(count) : 0;
    int chosen = attempt_all(cases, sizeof *cases, count, start, result);
    return chosen >= 0 ? belay_ready(chosen) : park(await, result, cases, count, start);
}
