#include "sched/scope/hold_tree.h"

enum { EARLIER, LATER }; /* the sides of a hold, as precedes() gives them */

static bool precedes(const belay_hold *hold, const void *object, uint64_t serial)
{
    if (hold->object != object)
        return (uintptr_t)hold->object < (uintptr_t)object;
    return hold->belay__serial < serial;
}

/* The side of `above` on which `below` belongs. */
static int side_for(const belay_hold *above, const belay_hold *below)
{
    return precedes(above, below->object, below->belay__serial);
}

static uint64_t rank_of(const belay_hold *hold)
{
    const uint64_t golden = UINT64_C(0x9e3779b97f4a7c15);
    uint64_t bits = hold->belay__serial * golden;

    return (bits ^ bits >> 32) * golden;
}

void belay__hold_tree_add(belay_hold **root, belay_hold *hold)
{
    belay_hold **place = root;

    while (*place && rank_of(*place) > rank_of(hold))
        place = &(*place)->belay__sides[side_for(*place, hold)];

    /* What was there is split between its two sides. */
    belay_hold **ends[] = {&hold->belay__sides[EARLIER], &hold->belay__sides[LATER]};
    for (belay_hold *rest = *place; rest;) {
        int side = side_for(hold, rest);

        *ends[side] = rest;
        ends[side] = &rest->belay__sides[!side];
        rest = *ends[side];
    }
    *ends[EARLIER] = *ends[LATER] = NULL;
    *place = hold;
}

void belay__hold_tree_remove(belay_hold **root, belay_hold *hold)
{
    belay_hold **place = root;
    belay_hold *rest[] = {hold->belay__sides[EARLIER], hold->belay__sides[LATER]};

    while (*place != hold)
        place = &(*place)->belay__sides[side_for(*place, hold)];

    /* Its two sides are merged into its place. */
    while (rest[EARLIER] && rest[LATER]) {
        int side = rank_of(rest[LATER]) > rank_of(rest[EARLIER]);

        *place = rest[side];
        place = &rest[side]->belay__sides[!side];
        rest[side] = *place;
    }
    *place = rest[EARLIER] ?: rest[LATER];
}

belay_hold *belay__hold_tree_before(belay_hold *root, const void *object, uint64_t serial)
{
    belay_hold *last = NULL;

    for (belay_hold *hold = root; hold;) {
        bool is_before = precedes(hold, object, serial);

        last = is_before ? hold : last;
        hold = hold->belay__sides[is_before];
    }
    return last;
}
