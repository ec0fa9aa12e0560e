#include "sched/diagnostics/snapshot.h"

#include <search.h>

#include "sched/ready/finish.h"
#include "sched/ready/shard.h"

enum { FACTS_PER_VISIT = 128 }; /* a few microseconds under the lock */

/* A group that the surveyor holds, and has yet to finish. */
struct stop {
    struct stop *below;
    struct belay__group *group;
    struct belay__fold *fold; /* with `place`, the entry that stands for the group */
    size_t place;
    struct belay__shard *shard; /* being read; NULL after the last */
    struct belay__tcb bookmark; /* in that shard, unless its own `shard` is NULL */
};

struct surveyor {
    struct belay__listener listener; /* first, so that the listener is the surveyor */
    struct belay__snapshot *snapshot;
    struct stop *stops; /* a stack */
    void *folds;        /* for tsearch() */
    size_t fold_count;
    int error;

    /* What the current visit to a worker has found. */
    struct belay__worker *worker;
    struct belay__fact *facts;
    size_t count, capacity;
    bool holds_groups;
};

/* Reading, under a worker's lock. */

/* Nobody else waits for a second worker's lock, and a runtime takes one snapshot at a time. */
static void lock_second(struct belay__worker *worker)
{
    if (worker != belay__this_worker)
        belay__lock_visit(&worker->lock);
    else
        for (unsigned rounds = 0; !belay__lock_try_enter(&worker->lock);)
            belay__spin_relax(&rounds);
}

/* It is open as long as its owner's home is locked, but it may have finished. */
static bool hold(struct belay__group *group, struct belay__worker *locked)
{
    struct belay__worker *first = group->first.worker;

    if (first != locked)
        lock_second(first);
    bool held = belay__group_retain_locked(group);
    if (first != locked)
        belay__worker_unlock(first);
    return held;
}

static bool make_room(struct surveyor *surveyor)
{
    size_t capacity = 2 * surveyor->capacity + 2 * (size_t)FACTS_PER_VISIT;
    struct belay__fact *facts = reallocarray(surveyor->facts, capacity, sizeof *facts);

    if (!facts) {
        surveyor->error = -ENOMEM;
        return false;
    }
    surveyor->facts = facts;
    surveyor->capacity = capacity;
    return true;
}

/* The group that the surveyor holds for a fact, or NULL. */
static struct belay__group *group_of(const struct belay__fact *fact)
{
    return fact->kind == BELAY__GROUP ? (struct belay__group *)fact->object : NULL;
}

static bool note(struct belay__listener *listener, const struct belay__fact *fact)
{
    struct surveyor *surveyor = (struct surveyor *)listener;

    if (surveyor->count == surveyor->capacity && !make_room(surveyor))
        return false;

    struct belay__fact *copy = &surveyor->facts[surveyor->count++];
    *copy = *fact;
    if (group_of(copy) && hold(group_of(copy), surveyor->worker))
        surveyor->holds_groups = true;
    else if (group_of(copy))
        copy->object = NULL;
    return true;
}

static struct belay__tcb *take_bookmark(struct stop *stop)
{
    struct belay__tcb *bookmark = &stop->bookmark;

    if (!bookmark->shard)
        return belay__member_at(stop->shard->members);

    struct belay__tcb *next = belay__member_at(bookmark->member.next);
    belay__shard_leave(bookmark); /* never the last hold, since the surveyor has one */
    bookmark->shard = NULL;
    return next;
}

static void place_bookmark(struct stop *stop, struct belay__tcb *next)
{
    stop->bookmark = (struct belay__tcb){
        .state = BELAY__BOOKMARK, .shard = stop->shard, .scope = &stop->group->scope};

    belay_link *previous = next->member.previous;
    belay__list_push(previous ? &previous->next : &stop->shard->members, &stop->bookmark.member);
    stop->bookmark.member.previous = previous;
}

/* It ends at a task that has groups, so that the surveyor holds few besides those on its path. */
static void visit(struct surveyor *surveyor, struct stop *stop)
{
    struct belay__worker *worker = surveyor->worker = stop->shard->worker;

    surveyor->count = 0;
    surveyor->holds_groups = false;
    belay__worker_lock(worker);
    struct belay__tcb *task = take_bookmark(stop);
    for (; task && surveyor->count < FACTS_PER_VISIT && !surveyor->holds_groups && !surveyor->error;
         task = belay__member_at(task->member.next))
        belay__describe(worker, task, &surveyor->listener);
    if (task && !surveyor->error)
        place_bookmark(stop, task);
    belay__worker_unlock(worker);

    if (!stop->bookmark.shard)
        stop->shard = belay__shard_after(stop->shard);
}

/* Folding, with no lock. */

static int compare_folds(const void *left, const void *right, bool by_cancel)
{
    const struct belay__fold *a = left, *b = right;
    int order = BELAY__ORDER((uintptr_t)a->parent, (uintptr_t)b->parent);

    if (!order)
        order = a->place != b->place ? BELAY__ORDER(a->place, b->place)
                                     : BELAY__ORDER(a->size, b->size);
    for (size_t i = 0; !order && i < a->size; i++) {
        const struct belay__fact *x = &a->entries[i].fact, *y = &b->entries[i].fact;

        order = belay__facts_compare(x, y);
        if (!order && by_cancel)
            order = BELAY__ORDER(x->requested_ns, y->requested_ns);
    }
    return order;
}

static int compare_plainly(const void *a, const void *b)
{
    return compare_folds(a, b, false);
}

static int compare_by_cancel(const void *a, const void *b)
{
    return compare_folds(a, b, true);
}

/* `facts` run from the inside out. `stop` is NULL for a root. */
static struct belay__fold *fold_new(const struct stop *stop, const struct belay__fact *facts,
                                    size_t size)
{
    struct belay__fold *fold = malloc(sizeof *fold + size * sizeof *fold->entries);
    if (!fold)
        return NULL;

    *fold = (struct belay__fold){
        .parent = stop ? stop->fold : NULL, .place = stop ? stop->place : 0, .size = size};
    for (size_t i = 0; i < size; i++)
        fold->entries[i] = (struct belay__entry){.fact = facts[size - 1 - i]};
    return fold;
}

/* A group's cancel is for its members. Only a wrap's is for the rest of its owner. */
static void find_cancels(struct belay__fold *fold)
{
    const struct belay__fact *cancel =
        fold->parent ? fold->parent->entries[fold->place].cancel : NULL;

    for (struct belay__entry *entry = fold->entries; entry < fold->entries + fold->size; entry++) {
        entry->cancel = !cancel && entry->fact.reason.cause ? &entry->fact : cancel;
        if (entry->fact.kind != BELAY__GROUP)
            cancel = entry->cancel;
    }
}

static void adopt(struct surveyor *surveyor, struct belay__fold *fold)
{
    struct belay__fold *parent = fold->parent;

    fold->id = surveyor->fold_count++;
    fold->depth = parent ? parent->depth + 1 : 0;
    find_cancels(fold);
    belay_list_append(parent ? &parent->entries[fold->place].members : &surveyor->snapshot->roots,
                      &fold->link);
    belay_list_append(&surveyor->snapshot->found, &fold->found);
}

static int64_t earlier(int64_t a_ns, int64_t b_ns)
{
    return !a_ns || (b_ns && b_ns < a_ns) ? b_ns : a_ns;
}

static void merge(struct belay__fold *fold, const struct belay__fold *twin)
{
    for (size_t i = 0; i < fold->size; i++) {
        struct belay__fact *fact = &fold->entries[i].fact;
        const struct belay__fact *other = &twin->entries[i].fact;

        fact->due_ns = earlier(fact->due_ns, other->due_ns);
        fact->requested_ns = earlier(fact->requested_ns, other->requested_ns);
        if (fact->object != other->object)
            fact->object = NULL;
    }
}

/* Gives the fold that the task now counts in, or NULL if memory has run out. */
static struct belay__fold *fold_in(struct surveyor *surveyor, const struct stop *stop,
                                   const struct belay__fact *facts, size_t size)
{
    struct belay__fold *made = surveyor->error ? NULL : fold_new(stop, facts, size);
    struct belay__fold **found =
        made ? tsearch(made, &surveyor->folds,
                       surveyor->snapshot->by_cancel ? compare_by_cancel : compare_plainly)
             : NULL;

    if (!found) {
        free(made);
        surveyor->error = -ENOMEM;
        return NULL;
    }
    if (*found == made) {
        adopt(surveyor, made);
    } else {
        merge(*found, made);
        free(made);
    }
    (*found)->count++;
    return *found;
}

/* Takes over the hold on the group. */
static void push_stop(struct surveyor *surveyor, struct belay__group *group,
                      struct belay__fold *fold, size_t place)
{
    struct stop *stop = fold ? malloc(sizeof *stop) : NULL;

    if (!stop) {
        surveyor->error = -ENOMEM;
        belay__group_release(group);
        return;
    }
    *stop = (struct stop){surveyor->stops, group, fold, place, .shard = &group->first};
    surveyor->stops = stop;
    /* Relaxed: a move to or from a worker that has been visited takes its lock, and so sees this.
     */
    __atomic_store_n(&group->in_snapshot, true, __ATOMIC_RELAXED);
}

static void pop_stop(struct surveyor *surveyor)
{
    struct stop *stop = surveyor->stops;

    surveyor->stops = stop->below;
    __atomic_store_n(&stop->group->in_snapshot, false, __ATOMIC_RELAXED);
    belay__group_release(stop->group);
    free(stop);
}

/*
 * The newest group goes on top, to be read first. The task will join that one first, so the older
 * ones lose nothing by being held meanwhile, and a server's large group is usually the oldest.
 */
static void add(struct surveyor *surveyor, const struct stop *stop, const struct belay__fact *facts,
                size_t size)
{
    struct belay__fold *fold = fold_in(surveyor, stop, facts, size);

    for (size_t i = size; i-- > 0;)
        if (group_of(&facts[i]))
            push_stop(surveyor, group_of(&facts[i]), fold, size - 1 - i);
}

static void add_visited(struct surveyor *surveyor, const struct stop *stop)
{
    for (size_t first = 0, i = 0; i < surveyor->count; i++) {
        /* The last task lacks its end if memory ran out. Its groups are still to be let go. */
        if (surveyor->facts[i].kind == BELAY__FACT_TASK || i + 1 == surveyor->count) {
            add(surveyor, stop, &surveyor->facts[first], i + 1 - first);
            surveyor->snapshot->tasks++;
            first = i + 1;
        }
    }
}

static void snapshot_root(struct surveyor *surveyor, struct belay__group *root)
{
    if (!belay__group_retain(root->handle))
        return;

    struct belay__fact fact = belay__fact_of_scope(&root->scope);
    add(surveyor, NULL, &fact, 1);
    for (struct stop *stop; (stop = surveyor->stops);) {
        if (stop->shard) {
            visit(surveyor, stop);
            add_visited(surveyor, stop);
        } else {
            pop_stop(surveyor);
        }
    }
}

static void keep_fold(void *fold)
{
    (void)fold;
}

int belay__snapshot_take(struct belay__snapshot *snapshot, belay_runtime *runtime)
{
    struct surveyor surveyor = {.listener = {note}, .snapshot = snapshot};

    pthread_mutex_lock(&runtime->snapshot_lock);
    for (unsigned i = 0; i < runtime->plan.workers; i++)
        snapshot_root(&surveyor, runtime->workers[i]->root);
    pthread_mutex_unlock(&runtime->snapshot_lock);
    tdestroy(surveyor.folds, keep_fold);
    free(surveyor.facts);
    return surveyor.error;
}

void belay__snapshot_free(struct belay__snapshot *snapshot)
{
    for (belay_link *link = snapshot->found.first; link;) {
        struct belay__fold *fold = belay__fold_found(link);

        link = link->next;
        free(fold);
    }
}

const struct belay__fact *belay__fold_fact(const struct belay__fold *fold, unsigned kind)
{
    for (size_t i = fold->size; i-- > 0;)
        if (fold->entries[i].fact.kind == kind)
            return &fold->entries[i].fact;
    return NULL;
}

const struct belay__fact *belay__fold_holds_up(const struct belay__fold *fold)
{
    const struct belay__fact *wait = belay__fold_fact(fold, BELAY__FACT_WAIT);
    size_t last = fold->size - 1;

    if (!fold->parent || (wait && wait->name == belay__join_name))
        return NULL;
    while (fold->entries[last].fact.kind == BELAY__GROUP)
        last--;
    return fold->entries[last].cancel;
}
