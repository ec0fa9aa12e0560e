/* Correct tasks that lean on the macros. They must compile without a word. */
#include <belay.h>

#include <stdio.h>
#include <sys/socket.h>

#define NAP_TWICE(ns)                 \
    do {                              \
        BELAY_AWAIT(belay_sleep(ns)); \
        BELAY_AWAIT(belay_sleep(ns)); \
    } while (0)
#define TWICE(statement) \
    statement;           \
    statement
#define SAY_AT_THE_END(text) BELAY_DEFER(puts(text))
#define BRIEFLY(op) belay_timeout(BELAY_MS(0.5), op)

struct point {
    int x, y;
};

/* The name of a libc function, and a body that never mentions `self`. */
struct shutdown {
    int how;
};

BELAY_TASK(shutdown)
{
    BELAY_BEGIN;
    BELAY_END;
}

__extension__ struct empty {
};

BELAY_STATIC_TASK(empty)
{
    BELAY_BEGIN;
    SAY_AT_THE_END("a, b");
    NAP_TWICE(1);
    TWICE(BELAY_AWAIT(BRIEFLY(belay_yield())));
    TWICE(BELAY_DEFER(puts("twice")));
    BELAY_FINALLY;
    BELAY_END;
}

struct awkward {
    int fixed;
    _Alignas(256) char aligned[3];
    int numbers[3];
    struct point point;
    const char *text;
    unsigned bits : 3;
    int (*put)(const char *);
};

BELAY_DECLARE_STATIC(awkward);

BELAY_STATIC_TASK(awkward)
{
    BELAY_BEGIN;
    if (self->fixed > 0)
        BELAY_AWAIT(belay_call(awkward, .fixed = self->fixed - 1));
    BELAY_RETURN(self->numbers[2] + self->point.y);
    BELAY_END;
}

struct initialisers {
    belay_group group;
};

BELAY_STATIC_TASK(initialisers)
{
    BELAY_BEGIN;
    belay_group_open(&self->group);
    belay_group_open(&self->group, .policy = BELAY_SUPERVISE, );
    BELAY_AWAIT(belay_call(empty));
    BELAY_AWAIT(belay_call(shutdown, ));
    BELAY_AWAIT(belay_call(awkward, .numbers = {1, 2, 3}, .point = (struct point){4, 5}));
    BELAY_AWAIT(BRIEFLY(belay_call(awkward, .point = {.x = 1, .y = 2}, .text = "a, b", )));
    BELAY_CHECK(belay_spawn(&self->group, empty));
    BELAY_CHECK(belay_spawn(&self->group, awkward, .numbers[1] = 1, .put = puts, .bits = 1, ));
    BELAY_CHECK(belay_spawn_on(&self->group, 0, shutdown, .how = (int)sizeof(struct point), ));
    BELAY_AWAIT(belay_spawn_wait(&self->group, shutdown, .how = SHUT_RD, ));
    BELAY_AWAIT(belay_join(&self->group));
    BELAY_END;
}

struct control {
    int i, rc;
    long wide;
    size_t length;
};

BELAY_STATIC_TASK(control)
{
    BELAY_BEGIN;
    int first;
    char line[8];

    for (self->i = 0; self->i < 4; self->i++) {
        switch (self->i) {
        case 0:
            BELAY_AWAIT(belay_yield());
            break;
        case 1:
            BELAY_AWAIT_INTO(self->length, belay_yield());
            continue;
        case 2:
            BELAY_CATCH(self->rc, belay_yield());
            __attribute__((fallthrough));
        case 3:
            BELAY_RETURN(1);
        default:
            BELAY_DEFER(if (self->rc) puts("odd"); else puts("even"));
        }
    }
again:
    if (self->rc)
        BELAY_AWAIT(belay_yield());
    else
        BELAY_OBSERVE(self->wide, self->i ? belay_yield() : belay_sleep(1));
    /* clang-format off */
    BELAY_AWAIT(belay_yield()); BELAY_AWAIT(belay_yield()); BELAY_DEFER((void)0); BELAY_DEFER();
    /* clang-format on */
    if (self->i--)
        goto again;
    BELAY_AWAIT_INTO(first, BRIEFLY(belay_shield(BRIEFLY(belay_shield(belay_yield())))));
    BELAY_CHECKPOINT;
    snprintf(line, sizeof line, "%c", first);
    BELAY_CHECK(puts(line));
    BELAY_DEFER({
        struct point own = {1, 2};
        printf("%d %d\n", own.x, own.y);
    });
    BELAY_FINALLY;
    int last;

    BELAY_CATCH(last, belay_shield(belay_yield()));
    BELAY_CHECK(last);
    BELAY_END;
}

static void forget(const int *number)
{
    printf("%d\n", *number);
}

struct scoped {
    size_t length;
};

BELAY_STATIC_TASK(scoped)
{
    BELAY_BEGIN;
    BELAY_AWAIT_INTO(self->length, belay_yield());
#pragma GCC diagnostic ignored "-Wdeclaration-after-statement"
    /* Unwinding from the await passes over this declaration, whose scope no jump may enter. */
    __attribute__((cleanup(forget))) int guarded = 1;
    BELAY_CHECK(guarded);
    BELAY_END;
}

int main(void)
{
    belay_config config = {.workers = 1};

    return belay_run(NULL, initialisers) + belay_run(&config, control, .i = 1, ) +
           belay_run(NULL, scoped) + shutdown(-1, SHUT_RD);
}
