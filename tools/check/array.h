/* Growing arrays. belay-check gives up if memory runs out. */
#ifndef CHECK_ARRAY_H
#define CHECK_ARRAY_H

#include <err.h>
#include <stdlib.h>

enum { EXIT_MISTAKES = 1, EXIT_CANNOT_CHECK = 2 };

static inline void *allocated(void *memory)
{
    if (!memory)
        errx(EXIT_CANNOT_CHECK, "out of memory");
    return memory;
}

/* A zeroed one is empty. Free `items` afterwards. */
#define ARRAY(type)  \
    struct {         \
        type *items; \
        int count;   \
        int room;    \
    }

/* Appends an item and gives its index. */
#define APPEND(array, ...)                                                              \
    ({                                                                                  \
        __typeof__(*(array).items) appended = __VA_ARGS__;                              \
        if ((array).count == (array).room) {                                            \
            (array).room = 2 * (array).room + 4;                                        \
            (array).items =                                                             \
                allocated(reallocarray((array).items, (array).room, sizeof(appended))); \
        }                                                                               \
        (array).items[(array).count] = appended;                                        \
        (array).count++;                                                                \
    })

#endif
