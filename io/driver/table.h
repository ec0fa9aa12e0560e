/*
 * The table of operations in flight on one driver. The driver's table lock guards it.
 *
 * The kernel knows an operation by a tag: a slot's index and a serial number. A late event or a
 * repeated cancel so finds nothing, where a pointer would find the next user of the same memory.
 *
 * Slots come in blocks, and never move. An operation goes to the lowest block with room, so after
 * a burst the higher ones empty, and are unmapped.
 */
#ifndef BELAY_IO_DRIVER_TABLE_H
#define BELAY_IO_DRIVER_TABLE_H

#include "io/driver/operation.h"

/* Bits that no operation's tag has, for a driver's own use. */
#define BELAY__TAG_DOORBELL (UINT64_C(1) << 30)
#define BELAY__TAG_CANCEL (UINT64_C(1) << 31)

/* A driver may add this one to a new operation's tag. */
#define BELAY__TAG_URGENT (UINT64_C(1) << 32)

enum {
    BELAY__BLOCK_SLOTS = 2048,
    BELAY__KEPT_BLOCKS = 4, /* these stay mapped */
};

/* A link is one more than a slot's index, or 0 for none. */
struct belay__slot {
    struct belay__operation *operation; /* NULL if free */
    uint64_t tag;
    uint32_t next;     /* links the block's free slots; while in use, the driver's */
    uint32_t previous; /* the driver's */
    int fd;            /* the driver's */
    uint16_t events;   /* the driver's */
    bool cancelled;
    bool cancel_deferred; /* the driver's */
};

struct belay__slot_block {
    struct belay__slot *slots; /* NULL if unmapped */
    uint32_t count;            /* in use */
    uint32_t free;             /* links those that were used; if 0, the first `count` are in use */
};

/* Zero is empty. */
struct belay__table {
    struct belay__slot_block *blocks;
    uint32_t block_count;
    uint32_t lowest; /* every block below this one is full */
    uint32_t count;
    uint32_t serial;
    struct belay__slot *spare; /* an empty block, so that a count that wavers maps nothing */
};

/* Moves `lowest` to a mapped block with room. Returns false if memory has run out. */
bool belay__table_make_room(struct belay__table *table);

/* Gives up the memory of an empty block. */
void belay__table_release(struct belay__table *table, struct belay__slot_block *block);

/* Returns the slot in use after `slot`, or the first if that is NULL; NULL at the end. */
struct belay__slot *belay__table_next(const struct belay__table *table,
                                      const struct belay__slot *slot);

/* Returns the slot at `index` if that is in use, or else NULL. */
struct belay__slot *belay__table_at(const struct belay__table *table, uint32_t index);

/* The table must be empty. */
void belay__table_free(struct belay__table *table);

/* Returns one more than the highest index. */
static inline uint32_t belay__table_end(const struct belay__table *table)
{
    return table->block_count * BELAY__BLOCK_SLOTS;
}

static inline uint32_t belay__slot_link(const struct belay__slot *slot)
{
    return (uint32_t)slot->tag + 1;
}

/* `link` is not 0. */
static inline struct belay__slot *belay__table_follow(const struct belay__table *table,
                                                      uint32_t link)
{
    return &table->blocks[(link - 1) / BELAY__BLOCK_SLOTS].slots[(link - 1) % BELAY__BLOCK_SLOTS];
}

static inline bool belay__table_has_room(const struct belay__table *table)
{
    return table->lowest < table->block_count && table->blocks[table->lowest].slots &&
           table->blocks[table->lowest].count < BELAY__BLOCK_SLOTS;
}

/* Puts the operation in flight on `io`. Returns NULL if memory has run out. */
static inline struct belay__slot *belay__table_add(struct belay__table *table, struct belay__io *io,
                                                   struct belay__operation *operation)
{
    if (BELAY__UNLIKELY(!belay__table_has_room(table)) && !belay__table_make_room(table))
        return NULL;

    struct belay__slot_block *block = &table->blocks[table->lowest];
    uint32_t index =
        block->free ? block->free - 1 : table->lowest * BELAY__BLOCK_SLOTS + block->count;
    struct belay__slot *slot = &block->slots[index % BELAY__BLOCK_SLOTS];

    if (block->free)
        block->free = slot->next;
    block->count++;
    table->count++;
    operation->io = io;
    operation->tag = (uint64_t)table->serial++ << 33 | index;
    *slot = (struct belay__slot){.operation = operation, .tag = operation->tag};
    return slot;
}

/* Returns NULL unless that very operation is still in flight. */
static inline struct belay__slot *belay__table_find(const struct belay__table *table, uint64_t tag)
{
    uint32_t number = (uint32_t)tag / BELAY__BLOCK_SLOTS;

    if (number >= table->block_count || !table->blocks[number].slots)
        return NULL;
    struct belay__slot *slot = &table->blocks[number].slots[tag % BELAY__BLOCK_SLOTS];
    return slot->operation && slot->tag == tag ? slot : NULL;
}

static inline void belay__table_remove(struct belay__table *table, struct belay__slot *slot)
{
    uint32_t number = (uint32_t)slot->tag / BELAY__BLOCK_SLOTS;
    struct belay__slot_block *block = &table->blocks[number];

    slot->operation = NULL;
    slot->next = block->free;
    block->free = belay__slot_link(slot);
    block->count--;
    table->count--;
    if (number < table->lowest)
        table->lowest = number;
    if (BELAY__UNLIKELY(number >= BELAY__KEPT_BLOCKS) && block->count == 0)
        belay__table_release(table, block);
}

#endif
