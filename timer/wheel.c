#include "timer/wheel.h"

#include <assert.h>
#include <stdbool.h>
#include <sys/param.h>

#define NEVER UINT64_MAX

/* An occupied slot, and the ticks at which it needs attention. */
struct slot {
    struct belay__timer *const *timers;
    uint64_t ready; /* from here it may cascade or, on level 0, fire */
    uint64_t start; /* none of its timers is due before this */
};

static uint64_t tick_at(const struct belay__wheel *wheel, int64_t now_ns)
{
    return now_ns > 0 ? (uint64_t)now_ns >> wheel->tick_shift : 0;
}

/* The earliest occupied slot of a level that has one. */
static inline struct slot first_slot(const struct belay__wheel *wheel, unsigned level)
{
    uint64_t present = belay__wheel_position(wheel->tick, level);
    uint64_t bits = wheel->occupied[level];
    uint64_t from_present = bits >> present % 64 | bits << -present % 64;
    uint64_t position = present + (unsigned)__builtin_ctzll(from_present);
    unsigned shift = level * BELAY__WHEEL_LEVEL_BITS;
    return (struct slot){
        .timers = &wheel->slots[(size_t)level * BELAY__WHEEL_SLOTS + position % BELAY__WHEEL_SLOTS],
        .ready = (position - (level > 0)) << shift,
        .start = position << shift,
    };
}

/*
 * Moves the present towards `now`, as far as the first occupied slot allows. Returns the most
 * urgent slot that is then ready, or NULL.
 */
static struct belay__timer *const *advance(struct belay__wheel *wheel, uint64_t now)
{
    /* A slot that starts by `now` is ready too, so the most urgent one is all that can stop us. */
    struct slot urgent = {.start = NEVER};
    for (unsigned level = 0; level < BELAY__WHEEL_LEVELS; level++) {
        if (!wheel->occupied[level])
            continue;
        struct slot slot = first_slot(wheel, level);
        if (slot.ready <= now && slot.start < urgent.start)
            urgent = slot;
    }
    wheel->tick = MIN(now, urgent.start);
    return urgent.timers;
}

static struct belay__timer *take_due(struct belay__wheel *wheel)
{
    struct belay__timer *timer = wheel->slots[wheel->tick % BELAY__WHEEL_SLOTS];
    if (timer)
        belay__wheel_remove(wheel, timer);
    return timer;
}

/* Moves up to `steps` timers to lower levels. Returns how many steps are left. */
static unsigned cascade(struct belay__wheel *wheel, struct belay__timer *const *slot,
                        unsigned steps)
{
    for (; *slot && steps > 0; steps--) {
        struct belay__timer *timer = *slot;
        belay__wheel_unlink(wheel, timer);
        belay__wheel_link(wheel, timer);
    }
    return steps;
}

void belay__wheel_init(struct belay__wheel *wheel, int64_t now_ns, unsigned tick_shift)
{
    assert(tick_shift >= 10 && tick_shift <= 24);
    *wheel = (struct belay__wheel){.tick_shift = tick_shift};
    wheel->tick = tick_at(wheel, now_ns);
}

struct belay__timer *belay__wheel_expire(struct belay__wheel *wheel, int64_t now_ns,
                                         unsigned *steps)
{
    uint64_t now = MAX(tick_at(wheel, now_ns), wheel->tick);
    while (*steps > 0) {
        struct belay__timer *timer = take_due(wheel);
        if (timer) {
            --*steps;
            return timer;
        }
        struct belay__timer *const *slot = advance(wheel, now);
        if (!slot)
            break;
        if (!wheel->slots[wheel->tick % BELAY__WHEEL_SLOTS])
            *steps = cascade(wheel, slot, *steps);
    }
    return NULL;
}

/* When a level next needs the worker to be awake. */
static uint64_t next_work(const struct belay__wheel *wheel, unsigned level)
{
    struct slot slot = first_slot(wheel, level);
    const struct belay__timer *timer = *slot.timers;

    /* The only timer of its level can do all its cascading when it is due. */
    uint64_t bits = wheel->occupied[level];
    bool alone = (bits & (bits - 1)) == 0 && !timer->next;
    return alone ? belay__timer_due(timer) : slot.ready;
}

int64_t belay__wheel_next_ns(const struct belay__wheel *wheel)
{
    if (!wheel->count)
        return INT64_MAX;

    uint64_t next = NEVER;
    for (unsigned level = 0; level < BELAY__WHEEL_LEVELS; level++) {
        uint64_t tick = wheel->occupied[level] ? next_work(wheel, level) : NEVER;
        next = MIN(next, tick);
    }
    return next > tick_at(wheel, INT64_MAX) ? INT64_MAX : (int64_t)(next << wheel->tick_shift);
}
