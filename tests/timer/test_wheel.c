#include "tests/support/harness.h"
#include "timer/wheel.h"

#include <stdlib.h>

enum { SHIFT = 14, TICK_NS = 1 << SHIFT };

#define MS INT64_C(1000000)
#define HOUR (3600000 * MS)

enum { STEPS = 256 }; /* for one call */

static struct belay__wheel wheel;

/* Returns how many timers the slot holds. */
static size_t check_slot(unsigned level, unsigned index)
{
    struct belay__timer **link = &wheel.slots[level * BELAY__WHEEL_SLOTS + index];
    EXPECT_EQ(wheel.occupied[level] >> index & 1, *link != NULL);
    size_t count = 0;
    for (; *link; link = &(*link)->next, count++) {
        uint64_t due = belay__timer_due(*link);
        uint64_t position = belay__wheel_position(due, level);
        EXPECT_EQ((*link)->back, link);
        EXPECT_EQ(position % BELAY__WHEEL_SLOTS, index);
        EXPECT_GE(position << level * BELAY__WHEEL_LEVEL_BITS, wheel.tick);
        EXPECT_LT(position - belay__wheel_position(wheel.tick, level), BELAY__WHEEL_SLOTS);
    }
    return count;
}

static void check_invariants(void)
{
    size_t count = 0;
    for (unsigned level = 0; level < BELAY__WHEEL_LEVELS; level++) {
        for (unsigned index = 0; index < BELAY__WHEEL_SLOTS; index++)
            count += check_slot(level, index);
    }
    EXPECT_EQ(count, wheel.count);
}

/* Expires as a worker does: NULL means that nothing is due. */
static struct belay__timer *expire(int64_t now_ns)
{
    struct belay__timer *timer;
    do
        timer = belay__wheel_expire(&wheel, now_ns, &(unsigned){STEPS});
    while (!timer && belay__wheel_next_ns(&wheel) <= now_ns);
    return timer;
}

/* Sleeps from one wake-up to the next until a timer fires. Returns how many that took. */
static int wake_until_fired(int64_t *now_ns, struct belay__timer **fired)
{
    int wakes = 0;
    for (*fired = NULL; !*fired; wakes++) {
        int64_t next_ns = belay__wheel_next_ns(&wheel);
        EXPECT_LT(next_ns, INT64_MAX);
        if (next_ns > *now_ns)
            *now_ns = next_ns;
        *fired = expire(*now_ns);
    }
    return wakes;
}

static void expect_on_time(int64_t now_ns, int64_t deadline_ns)
{
    EXPECT_GE(now_ns, deadline_ns);
    EXPECT_LT(now_ns - deadline_ns, TICK_NS);
}

/* The model: an array of deadlines, searched in full. */

enum { MODEL_TIMERS = 600 };

static struct entry {
    struct belay__timer timer;
    bool armed;
    unsigned tag;
    int64_t deadline_ns;
    int64_t order; /* its tick, or the wheel's if it was overdue when armed */
} model[MODEL_TIMERS];

/* Small and large spans are equally likely. */
static int64_t random_span(unsigned max_bits)
{
    return (int64_t)test_random_below(UINT64_C(1) << test_random_below(max_bits + 1));
}

static int64_t random_deadline(int64_t now_ns)
{
    int64_t deadline_ns;
    switch (test_random_below(16)) {
    case 0:
        return now_ns - random_span(62);
    case 1:
        return INT64_MAX - random_span(30);
    case 2:
        return model[test_random_below(MODEL_TIMERS)].deadline_ns;
    default:
        return __builtin_add_overflow(now_ns, random_span(test_random_below(4) ? 36 : 63),
                                      &deadline_ns)
                   ? INT64_MAX
                   : deadline_ns;
    }
}

static void model_toggle(struct entry *entry, int64_t deadline_ns)
{
    entry->armed = !entry->armed;
    if (!entry->armed) {
        belay__wheel_remove(&wheel, &entry->timer);
        return;
    }
    int64_t tick_ns = INT64_C(1) << wheel.tick_shift;
    int64_t tick = deadline_ns / tick_ns + (deadline_ns % tick_ns > 0);
    entry->order = tick > (int64_t)wheel.tick ? tick : (int64_t)wheel.tick;
    entry->deadline_ns = deadline_ns;
    entry->tag = test_random_below(4);
    memset(&entry->timer, 0xa5, sizeof entry->timer);
    belay__wheel_arm(&wheel, &entry->timer, deadline_ns, entry->tag);
}

static int64_t model_first_tick(void)
{
    int64_t first = INT64_MAX;
    size_t count = 0;
    for (const struct entry *entry = model; entry < model + MODEL_TIMERS; entry++) {
        count += entry->armed;
        if (entry->armed && entry->order < first)
            first = entry->order;
    }
    EXPECT_EQ(count, wheel.count);
    return first;
}

/* `latest_ns` is the true time, and `now_ns` what the wheel is told. */
static void model_expire(int64_t now_ns, int64_t latest_ns)
{
    int64_t first = model_first_tick();
    if (first <= INT64_MAX >> wheel.tick_shift)
        EXPECT_LE(belay__wheel_next_ns(&wheel), first << wheel.tick_shift);

    struct entry *entry = (struct entry *)belay__wheel_expire(&wheel, now_ns, &(unsigned){STEPS});
    if (!entry) {
        EXPECT(first > now_ns >> wheel.tick_shift || belay__wheel_next_ns(&wheel) <= now_ns);
        return;
    }
    EXPECT(entry->armed);
    EXPECT_LE(entry->deadline_ns, latest_ns);
    EXPECT_EQ(entry->order, first);
    EXPECT_EQ(belay__timer_tag(&entry->timer), entry->tag);
    entry->armed = false;
}

static void model_run(unsigned tick_shift, unsigned step_bits)
{
    int64_t now_ns = random_span(62);
    belay__wheel_init(&wheel, now_ns, tick_shift);
    memset(model, 0, sizeof model);

    for (int step = 0; step < 4000; step++) {
        uint64_t choice = test_random_below(100);
        if (choice < 45) {
            model_toggle(&model[test_random_below(MODEL_TIMERS)], random_deadline(now_ns));
        } else if (choice < 85) {
            model_expire(now_ns, now_ns);
        } else if (choice < 90) {
            model_expire(now_ns - random_span(tick_shift + 2), now_ns);
        } else if (choice < 99) {
            now_ns += random_span(step_bits);
        } else {
            int64_t crowded_ns = now_ns + random_span(step_bits);
            for (int i = test_random_below(8) ? 0 : MODEL_TIMERS; i-- > 0;)
                model_toggle(&model[i], crowded_ns + random_span(tick_shift + 8));
            check_invariants();
        }
    }
    while (model_first_tick() < INT64_MAX >> tick_shift)
        model_expire(INT64_MAX, INT64_MAX);
    check_invariants();
}

TEST(random_operations_match_the_model)
{
    for (unsigned tick_shift = 10; tick_shift <= 24; tick_shift++)
        model_run(tick_shift, tick_shift + 4 + 6 * (tick_shift % 5));
}

/* Arms timers around the next slot boundary of a level, and steps through them tick by tick. */
static void cross_boundary(int64_t start_ns, unsigned level, int slots_ahead)
{
    static const int offsets_ns[] = {-TICK_NS, -1, 0, 1, TICK_NS / 3, TICK_NS};
    enum { COUNT = sizeof offsets_ns / sizeof *offsets_ns };
    struct belay__timer timers[COUNT];

    int64_t span_ns = (int64_t)TICK_NS << level * BELAY__WHEEL_LEVEL_BITS;
    int64_t boundary_ns = (start_ns / span_ns + slots_ahead) * span_ns;
    belay__wheel_init(&wheel, start_ns, SHIFT);
    for (int i = 0; i < COUNT; i++)
        belay__wheel_arm(&wheel, &timers[i], boundary_ns + offsets_ns[i], 0);

    int64_t now_ns = boundary_ns - INT64_C(2100) * TICK_NS;
    if (now_ns < start_ns)
        now_ns = start_ns / TICK_NS * TICK_NS;
    int fired = 0;
    for (; now_ns <= boundary_ns + TICK_NS; now_ns += TICK_NS) {
        for (struct belay__timer *timer; (timer = expire(now_ns)); fired++)
            expect_on_time(now_ns, boundary_ns + offsets_ns[timer - timers]);
    }
    EXPECT_EQ(fired, COUNT);
    check_invariants();
}

TEST(timers_around_every_level_boundary_fire_on_time)
{
    static const int64_t starts_ns[] = {0, 1, 31 * TICK_NS + 5, 1024 * TICK_NS - 1, 977 * HOUR + 7};
    static const int slots_ahead[] = {1, 2, 3, 31, 32, 33, 63, 64, 65};
    for (size_t s = 0; s < sizeof starts_ns / sizeof *starts_ns; s++) {
        for (unsigned level = 0; level < 9; level++) {
            for (size_t a = 0; a < sizeof slots_ahead / sizeof *slots_ahead; a++)
                cross_boundary(starts_ns[s], level, slots_ahead[a]);
        }
    }
}

TEST(a_periodic_timer_keeps_time_beside_a_very_distant_one)
{
    struct belay__timer distant, periodic, *fired;
    int64_t top_span_ns = (int64_t)TICK_NS << 9 * BELAY__WHEEL_LEVEL_BITS;
    belay__wheel_init(&wheel, 0, SHIFT);
    belay__wheel_arm(&wheel, &distant, INT64_MAX, 0);

    for (int boundary = 1; boundary <= 15; boundary++) {
        int64_t now_ns = boundary * top_span_ns - 1000 * MS;
        EXPECT(!expire(now_ns));
        for (int period = 0; period < 8; period++) {
            int64_t deadline_ns = now_ns + 300 * MS;
            belay__wheel_arm(&wheel, &periodic, deadline_ns, 0);
            wake_until_fired(&now_ns, &fired);
            EXPECT(fired == &periodic);
            expect_on_time(now_ns, deadline_ns);
        }
    }
    belay__wheel_remove(&wheel, &distant);
    check_invariants();
    EXPECT_EQ(wheel.count, 0);
}

TEST(an_overdue_timer_fires_at_once)
{
    static const int64_t deadlines_ns[] = {INT64_MIN, -1, 0, HOUR - TICK_NS};
    struct belay__timer timer;
    belay__wheel_init(&wheel, HOUR, SHIFT);
    for (unsigned i = 0; i < 4; i++) {
        belay__wheel_arm(&wheel, &timer, deadlines_ns[i], i);
        EXPECT_LE(belay__wheel_next_ns(&wheel), HOUR);
        EXPECT(belay__wheel_expire(&wheel, HOUR, &(unsigned){STEPS}) == &timer);
        EXPECT_EQ(belay__timer_tag(&timer), i);
    }
}

TEST(distant_timers_cause_few_wake_ups)
{
    struct belay__timer timers[2], *fired;
    for (int count = 1; count <= 2; count++) {
        int64_t now_ns = 12345;
        belay__wheel_init(&wheel, now_ns, SHIFT);
        for (int i = 0; i < count; i++)
            belay__wheel_arm(&wheel, &timers[i], HOUR, 0);
        EXPECT_LE(wake_until_fired(&now_ns, &fired), count == 1 ? 1 : 6);
        expect_on_time(now_ns, HOUR);
    }
}

TEST(an_emptied_wheel_causes_no_wake_up)
{
    struct belay__timer timers[63];
    belay__wheel_init(&wheel, 0, SHIFT);
    for (int i = 0; i < 63; i++)
        belay__wheel_arm(&wheel, &timers[i], INT64_C(1) << i, 0);
    for (int i = 0; i < 63; i++)
        belay__wheel_remove(&wheel, &timers[i]);
    EXPECT_EQ(belay__wheel_next_ns(&wheel), INT64_MAX);
}

TEST(a_crowded_slot_cascades_in_steps_and_delays_no_near_timer)
{
    enum { CROWD = 100000 };
    struct belay__timer near;
    struct belay__timer *crowd = calloc(CROWD, sizeof *crowd);
    belay__wheel_init(&wheel, 0, SHIFT);
    for (int i = 0; i < CROWD; i++)
        belay__wheel_arm(&wheel, &crowd[i], HOUR + i, 0);

    int64_t now_ns = belay__wheel_next_ns(&wheel);
    int calls = 0;
    for (; belay__wheel_next_ns(&wheel) <= now_ns; calls++) {
        EXPECT(!belay__wheel_expire(&wheel, now_ns, &(unsigned){STEPS}));
        now_ns += TICK_NS;
        belay__wheel_arm(&wheel, &near, now_ns, 0);
        EXPECT(belay__wheel_expire(&wheel, now_ns, &(unsigned){STEPS}) == &near);
    }
    EXPECT_GE(calls, CROWD / STEPS);

    for (int i = 0; i < CROWD; i++)
        EXPECT(expire(2 * HOUR));
    check_invariants();
    free(crowd);
}

TEST(a_single_timer_does_not_put_off_the_cascade_of_the_next_slot)
{
    static struct belay__timer single, later;
    int64_t span_ns = (int64_t)TICK_NS << 3 * BELAY__WHEEL_LEVEL_BITS;
    belay__wheel_init(&wheel, 0, SHIFT);
    belay__wheel_arm(&wheel, &single, 10 * span_ns - TICK_NS, 0);
    belay__wheel_arm(&wheel, &later, 10 * span_ns, 0);
    EXPECT_LE(belay__wheel_next_ns(&wheel), 9 * span_ns);
}
