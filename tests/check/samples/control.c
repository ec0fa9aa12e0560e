/* Scalars, along every kind of control flow. */
#include "sample.h"

SAMPLE(straight)
{
    BELAY_BEGIN;
    int lost = get(), between = get(), again = get(), late;
    const int fixed = 5;
    static int lasting;
    use(between);
    BELAY_CHECKPOINT;
    BELAY_CHECK(between);
    BELAY_AWAIT(belay_sleep(between));
    use(lost);  /* error: C local 'lost' is used after an await */
    use(fixed); /* error: C local 'fixed' */
    lost++;     /* error: C local 'lost' */
    again = late = 1;
    use(again + late + lasting + (int)sizeof between);
    (void)between;
    __typeof__(between) same = _Generic(between, int : 1, default : 2);
    between += same; /* error: C local 'between' */
    BELAY_END;
}

SAMPLE(results)
{
    BELAY_BEGIN;
    int rc, index = 0;
    BELAY_CATCH(rc, belay_yield());
    BELAY_OBSERVE(rc, belay_sleep(rc));
    BELAY_AWAIT_INTO(self->data[index], belay_sleep(rc)); /* error: C local 'index' */
    BELAY_RETURN(rc);                                     /* error: C local 'rc' */
    BELAY_END;
}

SAMPLE(branches)
{
    BELAY_BEGIN;
    int x = get();
    if (self->n) {
        PAUSE;
        BELAY_RETURN(1);
    } else if (get()) {
        PAUSE;
        abort();
    } else if (get()) {
        PAUSE;
        die();
    } else if (0) {
        PAUSE;
    }
    use(x);
    PAUSE;
    if (self->n)
        x = 1;
    else
        x = 2;
    use(x);
    if (self->n)
        PAUSE;
    use(x); /* error: C local 'x' */
    BELAY_END;
}

#define BOTH(a, b) ((a) && (b))
#define REFILL(x) ((x) = get())

SAMPLE(short_circuits)
{
    BELAY_BEGIN;
    int a = 0, b = 0, c = 0, d = 0, e = 0, f = 0, g = 0, h = 0;
    PAUSE;
    if (self->n && (a = get()))
        use(a);
    use(a); /* error: C local 'a' */
    if (!(self->n || !(b = get())))
        use(b);
    use(BOTH(self->n, c = 1));
    use(c); /* error: C local 'c' */
    use(self->n || /* why not */ REFILL(d));
    use(d); /* error: C local 'd' */
    use(self->n ? (e = 1) : 0);
    use(e); /* error: C local 'e' */
    f = 1, g = 2;
    if (0 < (h = get()))
        use(f + g);
    use(h);
    BELAY_END;
}

#define UNTIL_BREAK(step) for (;; step)
#define STARTING_WITH(start) for (start;;)

SAMPLE(loops)
{
    BELAY_BEGIN;
    for (int i = 0; i < 3; i++) /* error: C local 'i' */
        PAUSE;
    for (int i = 0; i < 3; i++)
        use(i);
    while (get()) {
        int fresh = get();
        use(fresh);
        PAUSE;
    }
    int x = get();
    do {
        use(x); /* error: C local 'x' */
        PAUSE;
    } while (get());
    while (1) {
        PAUSE;
        x = get();
        if (x)
            break;
    }
    use(x);
    while (get()) {
        use(x); /* error: C local 'x' */
        PAUSE;
        if (get())
            continue;
        x = 1;
    }
    BELAY_END;
}

SAMPLE(partial_for_headers)
{
    BELAY_BEGIN;
    int x = 0;
    UNTIL_BREAK(x = get())
    {
        if (x)
            break;
        PAUSE;
    }
    STARTING_WITH(x = get())
    {
        if (x) /* error: C local 'x' */
            break;
        PAUSE;
    }
    for (; (x = get());) {
        use(x);
        PAUSE;
    }
    use(x);
    BELAY_END;
}

SAMPLE(switches)
{
    BELAY_BEGIN;
    int x = get();
    switch (self->n) {
    case 0:
        PAUSE;
        x = 1;
        break;
    case 1:
        use(x);
        PAUSE;
    case 2:
        use(x); /* error: C local 'x' */
    default:
        x = 2;
    }
    use(x);
    PAUSE;
    switch (self->n) {
    case 0 ... 9:
        x = 1;
    }
    use(x); /* error: C local 'x' */
    BELAY_END;
}

SAMPLE(jumps)
{
    BELAY_BEGIN;
    static void *const table[] = {&&chosen};
    int x = get();
    if (self->n)
        goto skipped;
    PAUSE;
    BELAY_RETURN(0);
skipped:
    use(x);
back:
    use(x); /* error: C local 'x' */
    PAUSE;
    if (get())
        goto back;
    goto *table[0];
chosen:
    use(x); /* error: C local 'x' */
    BELAY_END;
}

#define RETRY(op)                             \
    for (int tries = 0; tries < 3; tries++) { \
        BELAY_AWAIT(op);                      \
    }
#define AWAITED(op)                   \
    ({                                \
        int result;                   \
        BELAY_AWAIT_INTO(result, op); \
        result;                       \
    })
#define SAY_LATER(what) BELAY_DEFER(use(what))

SAMPLE(own_macros)
{
    BELAY_BEGIN;
    int x = get();
    SAY_LATER(self->n);
    SAY_LATER(x);                         /* error: C local 'x' is used in a defer */
    RETRY(belay_yield());                 /* error: C local 'tries' */
    use(get() + AWAITED(belay_sleep(1))); /* error: .* cannot be part of an expression */
    BELAY_END;
}

SAMPLE(defers)
{
    BELAY_BEGIN;
    int set_later, x = get();
    BELAY_DEFER(use(set_later)); /* error: C local 'set_later' is used in a defer */
    BELAY_DEFER(for (int own = 0; own < (int)sizeof x; own++) use(own));
    set_later = get();
    use(x);
    BELAY_END;
}

SAMPLE(allowed)
{
    BELAY_BEGIN;
    int x = get();
    PAUSE;
    /* belay-check: allow */
    use(x);
    use(x); /* belay-check: allow */
    use(x); /* error: C local 'x' */
    BELAY_END;
}
