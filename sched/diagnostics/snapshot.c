#include "sched/diagnostics/snapshot.h"

#include <search.h>

#include "sched/ready/finish.h"
#include "sched/ready/shard.h"

enum { FACTS_PER_VISIT = 128 }; /* a few microseconds under the lock */

/* A group that the walker has a reference to, and has yet to finish reading. */
struct level {
    struct level *below;
    struct belay__group *group;
    struct belay__fold *fold; /* with `place`, the entry that stands for the group */
    size_t place;
    struct belay__shard *shard; /* being read; NULL after the last */
    struct belay__tcb bookmark; /* in that shard, unless its own `shard` is NULL */
};

struct walker {
    struct belay__snapshot *snapshot;
    struct level *levels; /* a stack */
    struct belay__fold *last;
    int error;

    /* What the current visit to a worker has found. */
    struct belay__worker *worker;
    struct belay__fact *facts;
    size_t count, capacity;
    bool found_groups;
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

/* Returns false if the group has finished. It stays open while its owner's home is `locked`. */
static bool retain_group(struct belay__group *group, struct belay__worker *locked)
{
    struct belay__worker *first = group->first.worker;

    belay__assert_locked(locked);
    if (first != locked)
        lock_second(first);
    bool retained = belay__group_retain_locked(group);
    if (first != locked)
        belay__worker_unlock(first);
    return retained;
}

static bool make_room(struct walker *walker)
{
    size_t capacity = 2 * walker->capacity + 2 * (size_t)FACTS_PER_VISIT;
    struct belay__fact *facts = reallocarray(walker->facts, capacity, sizeof *facts);

    if (!facts) {
        walker->error = -ENOMEM;
        return false;
    }
    walker->facts = facts;
    walker->capacity = capacity;
    return true;
}

/* Returns the group that the walker has retained for a fact, or NULL. */
static struct belay__group *group_of(const struct belay__fact *fact)
{
    return fact->kind == BELAY__GROUP ? (struct belay__group *)fact->object : NULL;
}

static bool collect(void *context, const struct belay__fact *fact)
{
    struct walker *walker = context;

    if (walker->count == walker->capacity && !make_room(walker))
        return false;

    struct belay__fact *copy = &walker->facts[walker->count++];
    *copy = *fact;
    if (group_of(copy) && retain_group(group_of(copy), walker->worker))
        walker->found_groups = true;
    else if (group_of(copy))
        copy->object = NULL;
    return true;
}

static struct belay__tcb *take_bookmark(struct level *level)
{
    struct belay__tcb *bookmark = &level->bookmark;

    belay__assert_locked(level->shard->worker);
    if (!bookmark->shard)
        return belay__member_at(level->shard->members);

    struct belay__tcb *next = belay__member_at(bookmark->member.next);
    belay__shard_leave(bookmark); /* never the last reference, since the walker has one */
    bookmark->shard = NULL;
    return next;
}

static void place_bookmark(struct level *level, struct belay__tcb *next)
{
    level->bookmark = (struct belay__tcb){
        .state = BELAY__BOOKMARK, .shard = level->shard, .scope = &level->group->scope};
    belay__list_insert(&level->shard->members, next->member.previous, &level->bookmark.member);
}

/* It ends at a task that has groups, so that the walker retains few besides those on its path. */
static void visit(struct walker *walker, struct level *level)
{
    struct belay__worker *worker = walker->worker = level->shard->worker;

    walker->count = 0;
    walker->found_groups = false;
    belay__worker_lock(worker);
    struct belay__tcb *task = take_bookmark(level);
    for (; task && walker->count < FACTS_PER_VISIT && !walker->found_groups && !walker->error;
         task = belay__member_at(task->member.next))
        belay__describe(worker, task, collect, walker);
    if (task && !walker->error)
        place_bookmark(level, task);
    belay__worker_unlock(worker);

    if (!level->bookmark.shard)
        level->shard = belay__shard_after(level->shard);
}

/* Folding, with no lock. */

/* Zero if they differ only in their times and objects. */
static int compare_facts(const struct belay__fact *a, const struct belay__fact *b)
{
    int order = a->kind - b->kind ?: a->state - b->state ?: a->worker - b->worker;

    order = order ?: a->dropped - b->dropped ?: BELAY__ORDER(a->reason.cause, b->reason.cause);
    order = order ?: BELAY__ORDER(a->reason.code, b->reason.code);
    return order ?: BELAY__ORDER_POINTERS(a->name, b->name) ?: BELAY__ORDER_POINTERS(a->site, b->site);
}

static int compare_folds(const void *left, const void *right)
{
    const struct belay__fold *a = left, *b = right;
    int order = BELAY__ORDER_POINTERS(a->parent, b->parent);

    order = order ?: BELAY__ORDER(a->place, b->place) ?: BELAY__ORDER(a->size, b->size);
    for (size_t i = 0; !order && i < a->size; i++) {
        const struct belay__fact *x = &a->entries[i].fact, *y = &b->entries[i].fact;

        order = compare_facts(x, y) ?: a->by_cancel * BELAY__ORDER(x->noticed_ns, y->noticed_ns);
    }
    return order;
}

/* `facts` run from the inside out. `level` is NULL for a root. */
static struct belay__fold *fold_new(const struct level *level, const struct belay__fact *facts,
                                    size_t size, bool by_cancel)
{
    struct belay__fold *fold = malloc(sizeof *fold + size * sizeof *fold->entries);
    if (!fold)
        return NULL;

    *fold = (struct belay__fold){.parent = level ? level->fold : NULL,
                                 .place = level ? level->place : 0,
                                 .size = size,
                                 .by_cancel = by_cancel};
    for (size_t i = 0; i < size; i++)
        fold->entries[i] = (struct belay__entry){.fact = facts[size - 1 - i]};
    return fold;
}

/*
 * A group's cancel applies to its members, and a wrap's to the rest of its owner. A task that is
 * joining holds up nothing itself: its children do.
 */
static void find_cancels(struct belay__fold *fold)
{
    const struct belay__fact *cancel =
        fold->parent ? fold->parent->entries[fold->place].cancel : NULL;

    for (struct belay__entry *entry = fold->entries; entry < fold->entries + fold->size; entry++) {
        entry->cancel = !cancel && entry->fact.reason.cause ? &entry->fact : cancel;
        if (entry->fact.kind != BELAY__GROUP)
            cancel = entry->cancel;
    }

    const struct belay__fact *wait = belay__fold_fact(fold, BELAY__FACT_WAIT);
    if (!wait || wait->name != belay__join_name)
        fold->holds_up = cancel;
}

static void adopt(struct walker *walker, struct belay__fold *fold)
{
    struct belay__fold *parent = fold->parent;

    fold->id = walker->last ? walker->last->id + 1 : 0;
    fold->depth = parent ? parent->depth + 1 : 0;
    find_cancels(fold);
    belay_list_append(parent ? &parent->entries[fold->place].members : &walker->snapshot->roots,
                      &fold->link);
    *(walker->last ? &walker->last->next : &walker->snapshot->folds) = fold;
    walker->last = fold;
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

/* Returns the fold that the task now counts in, or NULL if memory has run out. */
static struct belay__fold *fold_in(struct walker *walker, const struct level *level,
                                   const struct belay__fact *facts, size_t size)
{
    struct belay__snapshot *snapshot = walker->snapshot;
    struct belay__fold *made =
        walker->error ? NULL : fold_new(level, facts, size, snapshot->by_cancel);
    struct belay__fold **found = made ? tsearch(made, &snapshot->index, compare_folds) : NULL;

    if (!found) {
        free(made);
        walker->error = -ENOMEM;
        return NULL;
    }
    if (*found == made) {
        adopt(walker, made);
    } else {
        merge(*found, made);
        free(made);
    }
    (*found)->count++;
    return *found;
}

/* Takes over the reference to the group. */
static void push_level(struct walker *walker, struct belay__group *group, struct belay__fold *fold,
                       size_t place)
{
    struct level *level = fold ? malloc(sizeof *level) : NULL;

    if (!level) {
        walker->error = -ENOMEM;
        belay__group_release(group);
        return;
    }
    *level = (struct level){walker->levels, group, fold, place, .shard = &group->first};
    walker->levels = level;
    /* Relaxed: a move to or from a visited worker takes its lock, and so sees this. */
    __atomic_store_n(&group->in_snapshot, true, __ATOMIC_RELAXED);
}

static void pop_level(struct walker *walker)
{
    struct level *level = walker->levels;

    walker->levels = level->below;
    __atomic_store_n(&level->group->in_snapshot, false, __ATOMIC_RELAXED);
    belay__group_release(level->group);
    free(level);
}

/*
 * The newest group goes on top, to be read first. The task will join that one first, so the older
 * ones lose nothing by being retained meanwhile, and a server's large group is usually the oldest.
 */
static void add(struct walker *walker, const struct level *level, const struct belay__fact *facts,
                size_t size)
{
    struct belay__fold *fold = fold_in(walker, level, facts, size);

    for (size_t i = size; i-- > 0;)
        if (group_of(&facts[i]))
            push_level(walker, group_of(&facts[i]), fold, size - 1 - i);
}

static void add_visited(struct walker *walker, const struct level *level)
{
    for (size_t first = 0, i = 0; i < walker->count; i++) {
        /* The last task lacks its end if memory ran out. Its groups must still be released. */
        if (walker->facts[i].kind == BELAY__FACT_TASK || i + 1 == walker->count) {
            add(walker, level, &walker->facts[first], i + 1 - first);
            walker->snapshot->tasks++;
            first = i + 1;
        }
    }
}

static void walk_root(struct walker *walker, struct belay__group *root)
{
    if (!belay__group_retain(root->handle))
        return;

    struct belay__fact fact = belay__fact_of_scope(&root->scope);
    add(walker, NULL, &fact, 1);
    for (struct level *level; (level = walker->levels);) {
        if (level->shard) {
            visit(walker, level);
            add_visited(walker, level);
        } else {
            pop_level(walker);
        }
    }
}

int belay__snapshot_take(struct belay__snapshot *snapshot, belay_runtime *runtime)
{
    struct walker walker = {.snapshot = snapshot};

    belay__assert_no_worker_locked();
    pthread_mutex_lock(&runtime->snapshot_lock);
    for (unsigned i = 0; i < runtime->plan.workers; i++)
        walk_root(&walker, runtime->workers[i]->root);
    pthread_mutex_unlock(&runtime->snapshot_lock);
    free(walker.facts);
    return walker.error;
}

void belay__snapshot_free(struct belay__snapshot *snapshot)
{
    tdestroy(snapshot->index, free);
}

const struct belay__fact *belay__fold_fact(const struct belay__fold *fold, unsigned kind)
{
    for (size_t i = fold->size; i-- > 0;)
        if (fold->entries[i].fact.kind == kind)
            return &fold->entries[i].fact;
    return NULL;
}
