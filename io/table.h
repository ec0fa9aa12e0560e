/*
 * The table of operations in flight on one driver. The driver's table lock guards it.
 *
 * The kernel knows an operation by a tag: a slot and that slot's generation. A late event or a
 * repeated cancel so finds nothing, where a pointer would find the next user of the same memory.
 */
#ifndef BELAY_IO_TABLE_H
#define BELAY_IO_TABLE_H

#include "io/operation.h"

/* Bits that no operation's tag has, for a driver's own use. */
#define BELAY__TAG_DOORBELL (UINT64_C(1) << 30)
#define BELAY__TAG_CANCEL (UINT64_C(1) << 31)

struct belay__slot {
    struct belay__operation *operation; /* NULL if free */
    uint32_t generation;
    uint32_t next; /* one more than the next free slot's index; while in use, the driver's */
    int fd;        /* the driver's */
    bool cancelled;
};

/* Zero is empty. */
struct belay__table {
    struct belay__slot *slots; /* they move when the table grows */
    uint32_t capacity;
    uint32_t count;
    uint32_t free; /* one more than the first free slot's index */
};

bool belay__table_grow(struct belay__table *table);

/* The table must be empty. */
void belay__table_free(struct belay__table *table);

/* Puts the operation in flight on `io`. NULL if memory has run out. */
static inline struct belay__slot *belay__table_add(struct belay__table *table, struct belay__io *io,
                                                   struct belay__operation *operation)
{
    if (BELAY__UNLIKELY(!table->free) && !belay__table_grow(table))
        return NULL;

    uint32_t index = table->free - 1;
    struct belay__slot *slot = &table->slots[index];

    table->free = slot->next;
    table->count++;
    slot->operation = operation;
    slot->cancelled = false;
    operation->io = io;
    operation->tag = (uint64_t)slot->generation << 32 | index;
    return slot;
}

/* NULL unless that very operation is still in flight. */
static inline struct belay__slot *belay__table_find(const struct belay__table *table, uint64_t tag)
{
    uint32_t index = (uint32_t)tag;

    if (index >= table->capacity || table->slots[index].generation != tag >> 32)
        return NULL;
    return &table->slots[index];
}

static inline uint64_t belay__table_tag(const struct belay__table *table,
                                        const struct belay__slot *slot)
{
    return (uint64_t)slot->generation << 32 | (uint64_t)(slot - table->slots);
}

static inline void belay__table_remove(struct belay__table *table, struct belay__slot *slot)
{
    slot->operation = NULL;
    slot->generation++;
    slot->next = table->free;
    table->free = (uint32_t)(slot - table->slots) + 1;
    table->count--;
}

#endif
