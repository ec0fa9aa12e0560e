/*
 * Who gets a serial group's token next. The owner of the group keeps the token for a whole turn on
 * worker 0, while its children line up for it on worker 1.
 */
#include "tests/support/manual_clock.h"

enum { CROWD = 1000 };

static atomic_int turns;         /* of the crowd */
static atomic_int turns_at_end;  /* when the victim ended */
static atomic_bool victim_ended; /* publishes that */
static atomic_bool lined_up, unblocked;

struct member {
    int unused;
};

static void note_end(void)
{
    turns_at_end = turns;
    victim_ended = true;
}

BELAY_STATIC_TASK(member)
{
    BELAY_BEGIN;
    turns++;
    BELAY_END;
}

/* It is in no serial group, so its turn shows that those queued before it have lined up. */
struct marker {
    bool blocks;
};

BELAY_STATIC_TASK(marker)
{
    BELAY_BEGIN;
    lined_up = true;
    BLOCK_UNTIL(!self->blocks || unblocked);
    BELAY_END;
}

struct victim {
    int unused;
};

BELAY_STATIC_TASK(victim)
{
    BELAY_BEGIN;
    BELAY_DEFER(note_end());
    BELAY_AWAIT(belay_sleep(BELAY_FOREVER));
    BELAY_END;
}

/* Cancelled from the start, it wakes itself, and so stays urgent, until the crowd has had turns. */
struct pest {
    int unused;
};

static int wake_again(belay_wait *wait, bool cancelled)
{
    (void)cancelled;
    if (turns >= 3)
        return 0;
    belay_wake(wait);
    return BELAY_STILL_WAITING;
}

static belay_op pester(belay_await *await)
{
    static const belay_wait_type type = {"pester", wake_again};

    belay_wake(belay_wait_begin(await, &type, NULL));
    return belay_park();
}

BELAY_STATIC_TASK(pest)
{
    BELAY_BEGIN;
    BELAY_AWAIT(pester(BELAY_AWAITING));
    BELAY_END;
}

#define SERIAL_TEST(name)                   \
    struct name {                           \
        belay_group crowd, victims, others; \
    };                                      \
    TEST_ON_MANUAL_CLOCK(name, 2)

#define OPEN_GROUPS()                                     \
    do {                                                  \
        belay_group_open(&self->crowd, .serial = true);   \
        belay_group_open(&self->victims, .serial = true); \
    } while (0)

#define SPAWN_CROWD()               \
    for (int i = 0; i < CROWD; i++) \
    BELAY_CHECK(belay_spawn_on(&self->crowd, 1, member))

#define LINE_UP(...)                                                        \
    do {                                                                    \
        lined_up = false;                                                   \
        BELAY_CHECK(belay_spawn_on(&self->others, 1, marker, __VA_ARGS__)); \
        BLOCK_UNTIL(lined_up);                                              \
    } while (0)

SERIAL_TEST(a_victim_leaves_the_line_for_the_token)
{
    BELAY_BEGIN;
    OPEN_GROUPS();
    SPAWN_CROWD();
    BELAY_CHECK(belay_spawn_on(&self->victims, 1, victim));
    LINE_UP(.blocks = false);
    belay_group_cancel(&self->victims);
    LINE_UP(.blocks = false);
    BELAY_AWAIT(belay_join(&self->crowd));
    BELAY_AWAIT(belay_join(&self->victims));
    EXPECT(victim_ended);
    EXPECT_EQ(turns_at_end, 0);
    EXPECT_EQ(turns, CROWD);
    BELAY_END;
}

SERIAL_TEST(a_victim_passes_a_task_that_is_called_but_still_queued)
{
    BELAY_BEGIN;
    OPEN_GROUPS();
    SPAWN_CROWD();
    LINE_UP(.blocks = true);
    /* The end of this turn calls the first of the crowd, whose worker is stuck. */
    BELAY_CHECK(belay_spawn_on(&self->victims, 0, victim));
    belay_group_cancel(&self->victims);
    BELAY_AWAIT(belay_join(&self->victims));
    EXPECT_EQ(turns, 0);
    unblocked = true;
    BELAY_AWAIT(belay_join(&self->crowd));
    EXPECT_EQ(turns, CROWD);
    BELAY_END;
}

SERIAL_TEST(endless_urgent_turns_do_not_starve_the_line)
{
    BELAY_BEGIN;
    OPEN_GROUPS();
    SPAWN_CROWD();
    for (int i = 0; i < 4; i++)
        BELAY_CHECK(belay_spawn_on(&self->victims, 1, pest));
    belay_group_cancel(&self->victims);
    LINE_UP(.blocks = false);
    BELAY_AWAIT(belay_join(&self->crowd));
    EXPECT_EQ(turns, CROWD);
    BELAY_END;
}
