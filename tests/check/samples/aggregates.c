/* Arrays, structs and locals whose address is taken, where the compiler cannot tell. */
#include "sample.h"

SAMPLE(arrays)
{
    BELAY_BEGIN;
    char line[16];
    int numbers[2] = {1, 2}, grid[2][2] = {0};
    snprintf(line, sizeof line, "%d", self->n);
    PAUSE;
    puts(line);                              /* error: C local 'line' is used after an await */
    use(*line);                              /* error: C local 'line' */
    snprintf(line, sizeof line, "%s", line); /* error: C local 'line' */
    PAUSE;
    snprintf(line, sizeof line, "%d", self->n);
    puts(line + 1);
    numbers[0] = 3;
    use(numbers[0]);
    use(numbers[1]);       /* error: C local 'numbers' */
    use(numbers[self->n]); /* error: C local 'numbers' */
    touch(&numbers[0]);    /* error: C local 'numbers' */
    numbers[1] = 4;
    touch(numbers);
    grid[self->n][0] = 1;
    use(grid[1][0]); /* error: C local 'grid' */
    memset(grid, 0, sizeof grid[0]);
    use(grid[0][1]);
    use(grid[1][1]); /* error: C local 'grid' */
    memset(grid, 0, sizeof grid);
    use(grid[self->n][1]);
    BELAY_END;
}

SAMPLE(structs)
{
    BELAY_BEGIN;
    struct pair pair = {1, 2}, half;
    struct {
        unsigned low : 1, high : 1;
        union {
            int whole;
            struct pair parts;
        };
    } odd = {0};
    half.a = 1;
    PAUSE;
    pair.a = 3;
    use(pair.a);
    use((&pair)->b);         /* error: C local 'pair' */
    struct pair copy = pair; /* error: C local 'pair' */
    pair = (struct pair){0};
    use(pair.b + copy.a);
    half.a = 2;
    touch(&half);
    odd.low = odd.whole = 1;
    use(odd.low + odd.parts.a);
    use(odd.high);    /* error: C local 'odd' */
    use(odd.parts.b); /* error: C local 'odd' */
    BELAY_END;
}

SAMPLE(address_taken)
{
    BELAY_BEGIN;
    int filled, untouched, parsed = 0, counter = 0;
    touch(&filled);
    PAUSE;
    use(filled);    /* error: C local 'filled' */
    touch(&filled); /* error: C local 'filled' */
    touch(&untouched);
    use(untouched);
    if (sscanf(self->text, "%d", &parsed) == 1)
        use(parsed);
    __atomic_fetch_add(&counter, 1, __ATOMIC_RELAXED); /* error: C local 'counter' */
    while (get()) {
        char scratch[8];
        touch(scratch);
        PAUSE;
    }
    BELAY_END;
}

SAMPLE(variable_length)
{
    BELAY_BEGIN;
    int size = get();
    PAUSE;
    {
        char own_block[self->n];
        char sized_by_a_local[size]; /* error: C local 'size' */
        touch(own_block);
    }
    char shared[self->n]; /* error: variable-length array 'shared' */
    BELAY_END;
}
