/*
 * Mistakes that the compiler catches. traps.sh compiles this file once for each, with WRONG_
 * and its name defined, and then with none: that leaves the corrected twins.
 *
 * The comment on each #ifdef is a pattern for the message, as gcc or clang words it.
 */
#include <belay.h>

#include "sixty.h"

#include <stdio.h>
#include <stdlib.h>

struct child {
    int n;
#ifdef WRONG_FRAME_OVER_64_KB /* error: .*the frame of child is over 64 KB */
    char data[BELAY_MAX_FRAME_BYTES - sizeof(int) + 1];
#else
    char data[BELAY_MAX_FRAME_BYTES - sizeof(int)];
#endif
};

BELAY_TASK(child)
{
#ifdef WRONG_DECLARATION_BEFORE_BEGIN /* error: expected expression */
    int early = self->n;
    BELAY_BEGIN;
#else
    BELAY_BEGIN;
    int early = self->n;
#endif
    BELAY_RETURN(early);
    BELAY_END;
}

struct operations {
    belay_group group;
    belay_scope *scope;
    int rc;
    unsigned count;
    size_t size;
};

BELAY_TASK(operations)
{
    BELAY_BEGIN;
#ifdef WRONG_OPERATION_OUTSIDE_AN_AWAIT /* error: .*belay__only_inside_an_await */
    belay_sleep(1);
#elif defined WRONG_CALL_OUTSIDE_AN_AWAIT         /* error: .*belay__only_inside_an_await */
    belay_call(child);
#elif defined WRONG_OPERATION_KEPT_FOR_LATER      /* error: .*belay__only_inside_an_await */
    belay_op later = belay_sleep(1);
    BELAY_AWAIT(later);
#elif defined WRONG_OPERATION_IN_A_CHECK          /* error: .*belay__only_inside_an_await */
    BELAY_CHECK(belay_sleep(1));
#elif defined WRONG_OPERATION_IN_ARITHMETIC       /* error: invalid operands to binary */
    BELAY_AWAIT(belay_sleep(1) + 1);
#elif defined WRONG_OPERATION_AS_AN_ARGUMENT      /* error: .*incompatible type */
    BELAY_AWAIT(belay_sleep(belay_yield()));
#elif defined WRONG_OPERATION_BEFORE_A_COMMA      /* error: ignoring return value */
    BELAY_AWAIT((belay_yield(), belay_sleep(1)));
#elif defined WRONG_AWAIT_IN_AN_EXPRESSION        /* error: expected expression */
    self->rc = BELAY_AWAIT(belay_sleep(1));
#elif defined WRONG_NON_OPERATION_AWAITED         /* error: .*incompatible type */
    BELAY_AWAIT(puts("plain"));
#elif defined WRONG_SPAWN_AWAITED                 /* error: .*incompatible type */
    BELAY_AWAIT(belay_spawn(&self->group, child));
#elif defined WRONG_NON_OPERATION_UNDER_A_TIMEOUT /* error: .*incompatible type */
    BELAY_AWAIT(belay_timeout(1, puts("plain")));
#else
    BELAY_AWAIT(belay_timeout(1, belay_call(child)));
#endif

#ifdef WRONG_UNSIGNED_RC /* error: .*a status can be negative */
    BELAY_CATCH(self->count, belay_yield());
#elif defined WRONG_SIZE_AS_RC /* error: .*a status can be negative */
    BELAY_OBSERVE(self->size, belay_yield());
#else
    BELAY_CATCH(self->rc, belay_yield());
    BELAY_AWAIT_INTO(self->size, belay_yield());
#endif

#ifdef WRONG_SPAWN_IGNORED /* warning: ignoring return value */
    belay_spawn(&self->group, child);
#elif defined WRONG_SCOPE_SPAWN_IGNORED /* warning: ignoring return value */
    belay_scope_spawn(self->scope, child);
#elif defined WRONG_SEND_IGNORED        /* warning: ignoring return value */
    belay_channel_try_send(NULL, &self->rc);
#else
    BELAY_CHECK(belay_spawn(&self->group, child));
    BELAY_CHECK(belay_scope_spawn(self->scope, child));
#endif

    if (self->rc)
#ifdef WRONG_BARE_RETURN /* error: .*(with no value|should return a value) */
        return;
#elif defined WRONG_RETURN_OF_A_STATUS /* error: .*incompatible (types when returning|result) */
        return -EINVAL;
#else
        BELAY_RETURN(-EINVAL);
#endif
    BELAY_END;
}

struct sections {
    int n;
};

BELAY_TASK(sections)
{
    BELAY_BEGIN;
#ifdef WRONG_AWAIT_IN_A_DEFER /* error: .*a defer cannot await */
    BELAY_DEFER(BELAY_AWAIT(belay_yield()));
#elif defined WRONG_RETURN_IN_A_DEFER /* error: .*a defer cannot leave */
    BELAY_DEFER(BELAY_RETURN(0));
#elif defined WRONG_DEFER_IN_A_DEFER  /* error: .*a defer cannot .*defer again */
    BELAY_DEFER(BELAY_DEFER(puts("inner")));
#endif

#define ONE_DEFER() BELAY_DEFER(self->n++)
    SIXTY_TIMES(ONE_DEFER);
#ifdef WRONG_TOO_MANY_DEFERS /* error: .*too many defers */
    ONE_DEFER();
#endif

#ifdef WRONG_FINALLY_IN_A_BLOCK /* error: .*BELAY_FINALLY is inside a block */
    if (self->n) {
        BELAY_FINALLY;
    }
#elif defined WRONG_TWO_FINALLY_SECTIONS /* error: .*belay__one_finally_per_task */
    BELAY_FINALLY;
    BELAY_FINALLY;
#else
    BELAY_FINALLY;
#endif
    BELAY_END;
}

struct locals {
    int n;
    char *text;
};

/* gcc follows values only when it optimises. */
BELAY_TASK(locals)
{
    BELAY_BEGIN;
#ifdef WRONG_LOST_LOCAL_AFTER_AN_AWAIT /* error: .*kept.* uninitialized */
    int kept = getchar();
    BELAY_AWAIT(belay_yield());
    putchar(kept);
#elif defined WRONG_LOST_LOOP_COUNTER     /* error: .*round.* uninitialized */
    for (int round = 0; round < self->n; round++)
        BELAY_AWAIT(belay_yield());
#elif defined WRONG_LOST_LOCAL_IN_A_DEFER /* error: .*text.* uninitialized */
    char *text = malloc(1);
    BELAY_DEFER(free(text));
#else
    int brief = getchar();
    self->n = brief;
    self->text = malloc(1);
    BELAY_DEFER(free(self->text));
    BELAY_AWAIT(belay_yield());
    putchar(self->n);
#endif
    BELAY_END;
}
