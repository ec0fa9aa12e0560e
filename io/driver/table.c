#include "io/driver/table.h"

#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>

#define BLOCK_BYTES (BELAY__BLOCK_SLOTS * sizeof(struct belay__slot))

static bool add_block(struct belay__table *table)
{
    if (table->block_count == BELAY__TAG_DOORBELL / BELAY__BLOCK_SLOTS)
        return false;
    struct belay__slot_block *blocks =
        reallocarray(table->blocks, table->block_count + 1, sizeof *blocks);
    if (!blocks)
        return false;

    blocks[table->block_count++] = (struct belay__slot_block){0};
    table->blocks = blocks;
    return true;
}

/* Returns free slots, or NULL. Memory from malloc() might never go back to the system. */
static struct belay__slot *take_slots(struct belay__table *table)
{
    void *slots = table->spare;

    table->spare = NULL;
    if (!slots)
        slots = mmap(NULL, BLOCK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return slots == MAP_FAILED ? NULL : slots;
}

static void unmap_slots(struct belay__slot *slots)
{
    if (slots)
        munmap(slots, BLOCK_BYTES);
}

bool belay__table_make_room(struct belay__table *table)
{
    while (table->lowest < table->block_count &&
           table->blocks[table->lowest].count == BELAY__BLOCK_SLOTS)
        table->lowest++;
    if (table->lowest == table->block_count && !add_block(table))
        return false;

    struct belay__slot_block *block = &table->blocks[table->lowest];
    if (!block->slots)
        block->slots = take_slots(table);
    return block->slots;
}

void belay__table_release(struct belay__table *table, struct belay__slot_block *block)
{
    unmap_slots(table->spare);
    table->spare = block->slots;
    *block = (struct belay__slot_block){0};
}

struct belay__slot *belay__table_next(const struct belay__table *table,
                                      const struct belay__slot *slot)
{
    uint32_t index = slot ? belay__slot_link(slot) : 0;

    while (index / BELAY__BLOCK_SLOTS < table->block_count) {
        const struct belay__slot_block *block = &table->blocks[index / BELAY__BLOCK_SLOTS];
        uint32_t offset = index % BELAY__BLOCK_SLOTS;

        if (block->count && block->slots[offset].operation)
            return &block->slots[offset];
        index += block->count ? 1 : BELAY__BLOCK_SLOTS - offset;
    }
    return NULL;
}

struct belay__slot *belay__table_at(const struct belay__table *table, uint32_t index)
{
    const struct belay__slot_block *block = &table->blocks[index / BELAY__BLOCK_SLOTS];
    struct belay__slot *slot = block->count ? &block->slots[index % BELAY__BLOCK_SLOTS] : NULL;

    return slot && slot->operation ? slot : NULL;
}

void belay__table_free(struct belay__table *table)
{
    assert(table->count == 0);
    for (uint32_t number = 0; number < table->block_count; number++)
        unmap_slots(table->blocks[number].slots);
    unmap_slots(table->spare);
    free(table->blocks);
}
