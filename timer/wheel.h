/*
 * A hierarchical timing wheel: a plain data structure that is handed the time. It has no lock and
 * allocates nothing.
 *
 * Time is counted in *ticks*, and a deadline is rounded up to one. A slot of level L holds the
 * timers of 32^L consecutive ticks, so the slots of level 0 are exact, and eleven levels reach any
 * deadline. As time nears a higher slot, its timers *cascade* to lower levels.
 *
 * Each level is a ring of 64 slots that starts at the present. That is twice the span of one slot
 * of the level above, and the spare half lets a slot cascade a whole slot ahead of its time, a few
 * timers a call, behind whatever is due. In the classic wheel a slot cascades only when time enters
 * it, and every near timer waits while a million distant ones are sorted.
 */
#ifndef BELAY_TIMER_WHEEL_H
#define BELAY_TIMER_WHEEL_H

#include <stddef.h>
#include <stdint.h>

enum {
    BELAY__WHEEL_LEVELS = 11,
    BELAY__WHEEL_LEVEL_BITS = 5,
    BELAY__WHEEL_SLOTS = 64,
    BELAY__TIMER_TAG_BITS = 2,
};

struct belay__timer {
    struct belay__timer *next;
    struct belay__timer **back; /* the pointer to this timer: a slot, or another's `next` */
    uint64_t due_and_tag;       /* the tick at which it fires, above the owner's tag */
};

struct belay__wheel {
    uint64_t tick; /* the present; it never passes the start of an occupied slot */
    size_t count;  /* of armed timers */
    unsigned tick_shift;
    uint64_t occupied[BELAY__WHEEL_LEVELS]; /* a bit for each slot that holds a timer */
    struct belay__timer *slots[BELAY__WHEEL_LEVELS * BELAY__WHEEL_SLOTS];
};

/* A tick is 1 << tick_shift nanoseconds, with a shift of 10 to 24. The wheel must not move. */
void belay__wheel_init(struct belay__wheel *wheel, int64_t now_ns, unsigned tick_shift);

/*
 * Removes and returns one due timer, or NULL. Timers come in the order of their ticks; one that
 * was overdue when armed counts as due then. `now_ns` may be older than in an earlier call.
 *
 * Each timer that it returns or cascades takes one from `*steps`. It returns NULL when none is
 * left, and belay__wheel_next_ns() then says whether there is more to do.
 */
struct belay__timer *belay__wheel_expire(struct belay__wheel *wheel, int64_t now_ns,
                                         unsigned *steps);

/* When belay__wheel_expire() next has work, which may be only a cascade. INT64_MAX if never. */
int64_t belay__wheel_next_ns(const struct belay__wheel *wheel);

/* The tag that the timer was last armed with, also after it fired or was removed. */
static inline unsigned belay__timer_tag(const struct belay__timer *timer)
{
    return timer->due_and_tag & ((1U << BELAY__TIMER_TAG_BITS) - 1);
}

static inline uint64_t belay__timer_due(const struct belay__timer *timer)
{
    return timer->due_and_tag >> BELAY__TIMER_TAG_BITS;
}

/* Counts the slots of `level` from time zero to the one that holds `tick`. */
static inline uint64_t belay__wheel_position(uint64_t tick, unsigned level)
{
    return tick >> (level * BELAY__WHEEL_LEVEL_BITS);
}

/* Puts a timer that is not overdue in its slot, which is never one that is ready to cascade. */
static inline void belay__wheel_link(struct belay__wheel *wheel, struct belay__timer *timer)
{
    uint64_t due = belay__timer_due(timer);
    unsigned level =
        (63U - (unsigned)__builtin_clzll((due - wheel->tick) | 1)) / BELAY__WHEEL_LEVEL_BITS;
    if (level > 0 &&
        belay__wheel_position(due, level) - belay__wheel_position(wheel->tick, level) == 1)
        level--;

    unsigned index = belay__wheel_position(due, level) % BELAY__WHEEL_SLOTS;
    struct belay__timer **slot = &wheel->slots[level * BELAY__WHEEL_SLOTS + index];
    struct belay__timer *next = *slot;
    timer->next = next;
    timer->back = slot;
    *slot = timer;
    if (next)
        next->back = &timer->next;
    else
        wheel->occupied[level] |= UINT64_C(1) << index;
}

static inline void belay__wheel_unlink(struct belay__wheel *wheel, struct belay__timer *timer)
{
    struct belay__timer *next = timer->next;
    struct belay__timer **back = timer->back;
    *back = next;
    if (next) {
        next->back = back;
        return;
    }
    /* It was the last of its slot. If it was the first too, `back` tells which slot is empty. */
    size_t slot = ((uintptr_t)back - (uintptr_t)wheel->slots) / sizeof(void *);
    if (slot < (size_t)BELAY__WHEEL_LEVELS * BELAY__WHEEL_SLOTS)
        wheel->occupied[slot / BELAY__WHEEL_SLOTS] &= ~(UINT64_C(1) << slot % BELAY__WHEEL_SLOTS);
}

/* Arms a timer that is not armed, and need not be initialised. Any deadline; a tag of 0 to 3. */
static inline void belay__wheel_arm(struct belay__wheel *wheel, struct belay__timer *timer,
                                    int64_t deadline_ns, unsigned tag)
{
    uint64_t due = deadline_ns > 0 ? (((uint64_t)deadline_ns - 1) >> wheel->tick_shift) + 1 : 0;
    if (due < wheel->tick)
        due = wheel->tick;
    timer->due_and_tag = due << BELAY__TIMER_TAG_BITS | tag;
    belay__wheel_link(wheel, timer);
    wheel->count++;
}

/* Removes a timer that is armed in this wheel. */
static inline void belay__wheel_remove(struct belay__wheel *wheel, struct belay__timer *timer)
{
    belay__wheel_unlink(wheel, timer);
    wheel->count--;
}

#endif
