/* The traps that only show at run time. Each stops the program, and names its file and line. */
#ifndef BELAY_DEBUG
#define BELAY_DEBUG
#endif

#include "tests/support/harness.h"

#include <belay.h>

static const belay_config config = {.workers = 1};

/* On the real stack even where a sanitizer moves the locals off it. */
#define ON_STACK __builtin_frame_address(0)

enum mistake { NO_MISTAKE, OPERATION, CALL, SPAWN, DEFER_TWICE, DEFER_TWICE_OUT_OF_ORDER };

/* Mostly padding, which must not be taken for an address. */
struct borrower {
    char flag;
    void *memory;
    char other_flag;
};

BELAY_STATIC_TASK(borrower)
{
    BELAY_BEGIN;
    BELAY_END;
}

static belay_op borrow_op(belay_await *await, void *memory)
{
    belay_await_check_pointer(await, memory);
    return belay_ready(0);
}

struct careless {
    enum mistake mistake;
    int round;
    belay_group group;
};

static void *choose(struct careless *self, enum mistake mistake, void *local)
{
    return self->mistake == mistake ? local : self;
}

BELAY_STATIC_TASK(careless)
{
    BELAY_BEGIN;
#line 1000 /* for the tests below to expect */
    BELAY_AWAIT(borrow_op(BELAY_AWAITING, choose(self, OPERATION, ON_STACK)));
    BELAY_AWAIT(belay_call(borrower, .memory = choose(self, CALL, ON_STACK)));
    BELAY_CHECK(belay_spawn(&self->group, borrower, .memory = choose(self, SPAWN, ON_STACK)));
    for (; self->round < 3; self->round++) {
        if (self->round == 1 || (self->round == 2 && self->mistake == DEFER_TWICE_OUT_OF_ORDER))
            BELAY_DEFER(self->round--);
        if (self->round == 0 || self->mistake == DEFER_TWICE)
            BELAY_DEFER(self->round--);
    }
    BELAY_END;
}

TEST(addresses_in_the_frame_and_defers_reached_once_are_fine)
{
    EXPECT_EQ(belay_run(&config, careless, .mistake = NO_MISTAKE), 0);
}

/* Leaves an address where the caller's next callee will have its variables. */
__attribute__((noinline)) static void soil_the_stack(void *address)
{
    void *volatile words[512];
    for (int i = 0; i < 512; i++)
        words[i] = address;
    (void)words;
}

/* An optimiser tends to clear the padding anyway. */
#ifdef __clang__
#define UNOPTIMISED __attribute__((noinline, optnone))
#else
#define UNOPTIMISED __attribute__((noinline, optimize("O0")))
#endif

UNOPTIMISED static belay_op call_padded_op(belay_await *await, char flag)
{
    return belay_call_op(await, borrower, .flag = flag, .memory = await, .other_flag = flag);
}

struct soiled {
    char flag;
};

BELAY_STATIC_TASK(soiled)
{
    BELAY_BEGIN;
    BELAY_AWAIT((soil_the_stack(ON_STACK), call_padded_op(BELAY_AWAITING, self->flag)));
    BELAY_END;
}

TEST(an_old_stack_address_in_padding_is_not_an_argument)
{
    /* The flag replaces the low byte of the address, and this keeps it among the live frames. */
    EXPECT_EQ(belay_run(&config, soiled, .flag = (char)0xff), 0);
}

TEST_ABORTS(a_stack_address_given_to_an_operation, "test_traps.c:1000")
{
    belay_run(&config, careless, .mistake = OPERATION);
}

TEST_ABORTS(a_stack_address_given_to_a_call, "test_traps.c:1001")
{
    belay_run(&config, careless, .mistake = CALL);
}

TEST_ABORTS(a_stack_address_given_to_a_spawn, "test_traps.c:1002")
{
    belay_run(&config, careless, .mistake = SPAWN);
}

TEST_ABORTS(a_defer_reached_twice, "test_traps.c:1007")
{
    belay_run(&config, careless, .mistake = DEFER_TWICE);
}

TEST_ABORTS(a_defer_reached_twice_after_one_out_of_order, "test_traps.c:1005")
{
    belay_run(&config, careless, .mistake = DEFER_TWICE_OUT_OF_ORDER);
}
