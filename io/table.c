#include "io/table.h"

#include <assert.h>
#include <stdlib.h>

enum { FIRST_CAPACITY = 64 };

bool belay__table_grow(struct belay__table *table)
{
    uint32_t capacity = table->capacity ? 2 * table->capacity : FIRST_CAPACITY;

    if (capacity > BELAY__TAG_DOORBELL)
        return false;
    struct belay__slot *slots = reallocarray(table->slots, capacity, sizeof *slots);
    if (!slots)
        return false;

    for (uint32_t index = capacity; index-- > table->capacity;) {
        slots[index] = (struct belay__slot){.next = table->free};
        table->free = index + 1;
    }
    table->slots = slots;
    table->capacity = capacity;
    return true;
}

void belay__table_free(struct belay__table *table)
{
    assert(table->count == 0);
    free(table->slots);
}
