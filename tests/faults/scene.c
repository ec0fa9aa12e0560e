#include "tests/faults/scene.h"

enum { CANARY = 0x5a, GUARD_BYTES = 64, ARENA_BYTES = 1 << 20 };

/* All relaxed, so that they hide no race from ThreadSanitizer. */
static atomic_int tokens;
static atomic_size_t lent_bytes;

/* Loans never share memory, so each byte that was lent is a canary at the audit. */
static char arena[ARENA_BYTES];

void token_take(void)
{
    atomic_fetch_add_explicit(&tokens, 1, memory_order_relaxed);
}

void token_give_back(void)
{
    EXPECT_GT(atomic_fetch_sub_explicit(&tokens, 1, memory_order_relaxed), 0);
}

char *loan_take(size_t size)
{
    size_t whole = GUARD_BYTES + size + GUARD_BYTES;
    size_t start = atomic_fetch_add_explicit(&lent_bytes, whole, memory_order_relaxed);

    EXPECT_LE(start + whole, sizeof arena);
    memset(arena + start, CANARY, whole);
    return arena + start + GUARD_BYTES;
}

void loan_return(char *loan, size_t size)
{
    memset(loan, CANARY, size);
}

BELAY_TASK(scene_play)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call_type(self->scene->type, NULL, 0));
    BELAY_END;
}

void scene_audit(const struct scene *scene, int status)
{
    if (scene->audit)
        scene->audit(status);
    EXPECT_EQ(tokens, 0);

    size_t size = atomic_exchange(&lent_bytes, 0);
    if (size && (arena[0] != CANARY || memcmp(arena, arena + 1, size - 1) != 0))
        FAIL("a buffer was written beyond its bounds, or after its await had ended");
}
