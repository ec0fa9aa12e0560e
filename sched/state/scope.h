/*
 * The scope tree.
 *
 * A timeout, shield, within or group is *opened* by a task, its owner, inside that task's current
 * scope. It is listed under its parent, if the same task opened that, and otherwise under the task,
 * which is in turn a member of its group. So the tree is spread over the workers, each part behind
 * the lock of its owner's home, and a server's connections share no cache line.
 *
 * A *linked scope* is also cancelled by a *source* that belongs to no worker. A handle is linked to
 * the scope that it was made in, and a within to its handle. See scope/linked.h.
 *
 * A checkpoint reads one word of one scope. scope/cancel.h says how that word is kept true.
 */
#ifndef BELAY_SCHED_STATE_SCOPE_H
#define BELAY_SCHED_STATE_SCOPE_H

#include <stdatomic.h>

#include <belay/runtime.h>
#include <belay/scope.h>

#include "sched/base/attributes.h"
#include "sched/state/alarm.h"

struct belay__tcb;
struct belay__worker;

/* A scope's state: these flags, its cause, the epoch of its cancel, and in the upper half its code.
 */
enum {
    BELAY__CANCELLED = 1 << 0,
    BELAY__DROPPED = 1 << 1,   /* a grace period has run out; never without CANCELLED */
    BELAY__INHERITED = 1 << 2, /* the cancel came from a scope above */
    BELAY__CLEANING = 1 << 3,  /* inside a shield that was opened after a cancel */
    BELAY__WALKING = 1 << 4,   /* a canceller is at work below; the scope cannot close */
    BELAY__PROBED = 1 << 5,    /* its checkpoints are counted by belay_cancel_everywhere() */
    BELAY__ASKED = 1 << 6,     /* its cancel is timed until it closes; never inherited */
    BELAY__TRACED = 1 << 7,    /* it was cancelled while the cancel trace was on */
    BELAY__CAUSE_SHIFT = 8,
    BELAY__OVERLAPS = 1 << 16, /* its cancel began while the walk of another was pending */
    BELAY__EPOCH_SHIFT = 17,
    BELAY__EPOCH_MASK = 0x7fff,
    BELAY__CODE_SHIFT = 32,
};

enum belay__scope_kind {
    BELAY__GROUP,
    BELAY__TIMEOUT,
    BELAY__SHIELD,
    BELAY__WITHIN,
    BELAY__HANDLE,
};

/* What travels down the tree with a cancel. Written before the flag that makes it valid. */
struct belay__origin {
    /*
     * Valid with DROPPED, which orders it. Atomic, or a compiler may load it along with the rest
     * before it tests that flag, and so race with a drop that follows the cancel.
     */
    _Atomic(belay_dropped *) dropped;
    int64_t requested_ns;   /* the call, or the deadline; valid with CANCELLED, like the rest */
    int64_t noticed_ns;     /* when the runtime acted on it; a trace tells cancels apart by this */
    const belay_site *site; /* the canceller's latest await, or NULL */
};

/* Copies the part that is valid with CANCELLED. */
static inline void belay__origin_copy(struct belay__origin *to, const struct belay__origin *from)
{
    to->requested_ns = from->requested_ns;
    to->noticed_ns = from->noticed_ns;
    to->site = from->site;
}

struct belay__scope {
    _Atomic uint64_t state;      /* after opening, only whoever set WALKING writes it */
    struct belay__scope *parent; /* constant, like the next four */
    struct belay__tcb *owner;
    belay__frame *frame; /* of the owner, that opened it */
    belay_runtime *runtime;
    uint8_t kind;
    bool via_source;        /* whoever set WALKING: the way back up */
    atomic_bool has_linked; /* it has ever been a source */
    belay_link sibling;     /* the owner writes these two, under its home's lock */
    belay_link *children;   /* newest first */
    belay_link *linked;     /* under belay__linked_lock() */
    struct belay__origin origin;
};

struct belay__linked_scope {
    struct belay__scope scope;
    _Atomic(struct belay__scope *) source; /* set once; cleared under the source's lock */
    belay_link link;                       /* under the source's lock, like `readers` */
    unsigned readers;                      /* threads that are looking at the source */
    bool while_connected;                  /* of a within; constant */
};

struct belay__timeout {
    struct belay__scope scope;
    struct belay__alarm alarm;
};

/* How many sweeps in the process have scopes still to mark. See scope/cancel.h. */
extern struct belay__pending_walks {
    _Alignas(64) atomic_size_t count;
    /* Counts the walks that left some, and so orders cancels that overlap. Relaxed, like a begin.
     */
    atomic_uint epoch;
} belay__pending_walks;

/* Relaxed: the canceller counts it before it returns or gives up its claim, and those order it. */
static inline void belay__begin_pending_walk(void)
{
    atomic_fetch_add_explicit(&belay__pending_walks.count, 1, memory_order_relaxed);
}

/* Release pairs with belay__walks_are_pending(): whoever finds none sees all their marks. */
static inline void belay__end_pending_walk(void)
{
    atomic_fetch_sub_explicit(&belay__pending_walks.count, 1, memory_order_release);
}

static inline bool belay__walks_are_pending(void)
{
    return atomic_load_explicit(&belay__pending_walks.count, memory_order_acquire);
}

/* The scope whose `sibling` this is, or NULL for NULL. */
static inline struct belay__scope *belay__scope_at(belay_link *sibling)
{
    return sibling ? BELAY_CONTAINER_OF(sibling, struct belay__scope, sibling) : NULL;
}

static inline struct belay__linked_scope *belay__linked_of(struct belay__scope *scope)
{
    return (struct belay__linked_scope *)scope;
}

/* Whether it is the scope of a belay_while_connected(): a within on a stream's own handle. */
static inline bool belay__is_while_connected(const struct belay__scope *scope)
{
    return scope->kind == BELAY__WITHIN &&
           ((const struct belay__linked_scope *)scope)->while_connected;
}

/* Acquire pairs with mark() in scope/walk.c: the canceller's writes are seen with the flag. */
static inline uint64_t belay__scope_state(const struct belay__scope *scope)
{
    return atomic_load_explicit(&scope->state, memory_order_acquire);
}

static inline bool belay__scope_cancelled(const struct belay__scope *scope)
{
    return belay__scope_state(scope) & BELAY__CANCELLED;
}

static inline bool belay__scope_dropped(const struct belay__scope *scope)
{
    return belay__scope_state(scope) & BELAY__DROPPED;
}

/* Whether work in this scope is what some canceller is waiting for. */
static inline bool belay__scope_urgent(const struct belay__scope *scope)
{
    return belay__scope_state(scope) & (BELAY__CANCELLED | BELAY__CLEANING);
}

/* Whether the diagnostics are to hear when its work has ended. */
static inline bool belay__scope_is_timed(const struct belay__scope *scope)
{
    return belay__scope_state(scope) & (BELAY__ASKED | BELAY__TRACED);
}

static inline uint64_t belay__cancelled_state(belay_cause cause, int code)
{
    return BELAY__CANCELLED | (uint64_t)cause << BELAY__CAUSE_SHIFT |
           (uint64_t)(uint32_t)code << BELAY__CODE_SHIFT;
}

static inline belay_reason belay__state_reason(uint64_t state)
{
    return (belay_reason){(belay_cause)(uint8_t)(state >> BELAY__CAUSE_SHIFT),
                          (int)(uint32_t)(state >> BELAY__CODE_SHIFT)};
}

/* Sets up a scope that nobody else can see yet. */
static inline void belay__scope_init(struct belay__scope *scope, enum belay__scope_kind kind,
                                     belay_runtime *runtime)
{
    atomic_init(&scope->state, 0);
    scope->parent = NULL;
    scope->owner = NULL;
    scope->frame = NULL;
    scope->runtime = runtime;
    scope->kind = (uint8_t)kind;
    atomic_init(&scope->has_linked, false);
    scope->children = NULL;
    scope->linked = NULL;
}

#endif
