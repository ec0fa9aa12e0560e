/*
 * A cancel's walk in slices: a group has two shards, and two members that each have a scope. It is
 * cancelled and perhaps dropped, by walkers whose budget may run out at any member. Meanwhile a
 * worker sweeps, a thief moves a member, and a member's scope is read or times out.
 *
 * Once a call has returned, every read must give cancelled, and some walk must count as pending for
 * as long as a scope is unmarked. In the end every member has been interrupted with the group's
 * flags, and nothing is pending or claimed. Each spin is a blocking wait here, so a deadlock shows.
 *
 * Memory is sequentially consistent. Linked scopes and their bookmarks are left out.
 */
#include "common.inc"

#define CANCELLED 1
#define DROPPED 3 /* never without CANCELLED */
#define GROUP 2   /* as a scope; 0 and 1 are those of the members */
#define NONE 2    /* as a member */

mtype = { CLAIMED, BUSY, NEEDLESS };

/* Each scope. */
byte flags[3];
bool walking[3];

/* Each member. At first both are in the second shard, which a walker comes to last. */
bit home[2] = 1;
byte next[2] = { 1, NONE };
byte interrupted[2]; /* the flags that its scope had then */

/* Each shard, and its worker's lock. */
byte members[2] = { NONE, 0 };
byte cursor[2] = NONE;
bool locked[2], sweeping[2], in_slice[2], pending[2];

byte pending_walks;
bool cancel_returned;

#define LACKS(scope, wanted) ((flags[scope] & wanted) != wanted)
#define COUNT_IS_SOUND (!cancel_returned || pending_walks || flags[0] && flags[1])

/* belay__scope_claim() */
inline claim(scope, wanted)
{
    atomic {
        if
        :: walking[scope] -> outcome = BUSY
        :: !walking[scope] && LACKS(scope, wanted) -> walking[scope] = true; outcome = CLAIMED
        :: else -> outcome = NEEDLESS
        fi
    }
}

/* The claim in cancel(), with belay__scope_await_walker() */
inline claim_when_free(scope, wanted)
{
    atomic { STEP(await_walker, !walking[scope]); claim(scope, wanted) }
}

/* walk_below() for a member's scope: next_in_task(). wake.pml has the rest of an interrupt. */
inline interrupt()
{
    atomic { !locked[home[member]] -> interrupted[member] = flags[member] }
}

/* belay__shard_set_cursor() */
inline set_cursor(to)
{
    cursor[shard] = to;
    WHEN(cursor[shard] == NONE,
         STEP(end_sweep, sweeping[shard] = false);
         WHEN(pending[shard], STEP(end_pending, pending_walks--));
         pending[shard] = false;
         assert(COUNT_IS_SOUND))
}

/* step_in_shard(), and if that claims the scope, the walk below it and the step after. */
inline step_in_shard()
{
    atomic { member = cursor[shard]; assert(member != NONE); passed = flags[GROUP] };
    claim(member, passed);
    if
    :: outcome == CLAIMED ->
        atomic { flags[member] = flags[member] | passed; UNLOCK(locked[shard]) };
        STEP(walker_interrupts, interrupt());
        atomic {
            LOCK(locked[shard]);
            assert(cursor[shard] == member && home[member] == shard);
            walking[member] = false
        }
    :: else
    fi;
    atomic {
        passed = 0;
        WHEN(outcome != BUSY || !KEPT(stay_at_busy_scope), set_cursor(next[member]))
    }
}

/* give_way() */
inline give_way_until(condition)
{
    STEP(give_way_unlocked, UNLOCK(locked[shard]));
    atomic { condition && (!locked[shard] || !KEPT(give_way_unlocked)) -> locked[shard] = true }
}

/* belay__shard_rewind() */
inline rewind()
{
    STEP(call_off_sweep, sweeping[shard] = false);
    WHEN(cursor[shard] == NONE || KEPT(rewind_cursor), set_cursor(members[shard]))
}

/* belay__shard_leave_to_sweep() */
inline leave_to_sweep()
{
    WHEN(!pending[shard] || !KEPT(count_once),
         STEP(begin_pending, pending[shard] = true; pending_walks++));
    assert(!sweeping[shard] && !in_slice[shard]); /* or it would be queued twice */
    STEP(queue_sweep, sweeping[shard] = true)
}

/* next_in_shard(). The budget may be spent before any member. */
inline next_in_shard()
{
    atomic {
        !locked[shard] && (!in_slice[shard] || !KEPT(await_slice)) -> locked[shard] = true;
        rewind()
    };
    do
    :: atomic { cursor[shard] == NONE -> UNLOCK(locked[shard]) }; break
    :: atomic { cursor[shard] != NONE -> leave_to_sweep(); UNLOCK(locked[shard]) }; break
    :: cursor[shard] != NONE ->
        step_in_shard();
        if
        :: outcome == BUSY -> give_way_until(!walking[member])
        :: else -> UNLOCK(locked[shard]); LOCK(locked[shard]) /* a visit may end at any step */
        fi;
        atomic { member = 0; outcome = 0 }
    od
}

/* belay__cancel() of the group, with belay__walk() and next_in_group() */
inline cancel_group(wanted)
{
    claim_when_free(GROUP, wanted);
    if
    :: outcome == CLAIMED ->
        atomic { flags[GROUP] = flags[GROUP] | wanted; outcome = 0 };
        do
        :: next_in_shard();
            if
            :: shard == 0 -> shard = 1
            :: else -> break
            fi
        od;
        walking[GROUP] = false
    :: else
    fi;
    atomic { cancel_returned = true; assert(COUNT_IS_SOUND); shard = 0; outcome = 0 }
}

/* The first cancels. The second may drop, at any time. */
active [2] proctype walker()
{
    bit shard;
    byte member, passed;
    mtype outcome;

    if
    :: _pid == 1
    :: cancel_group((_pid == 0 -> CANCELLED : DROPPED))
    fi
}

/* sweep_shard(), between belay__shard_begin_slice() and belay__shard_end_slice() */
active proctype sweeper()
{
    bit shard;
    byte member, passed;
    mtype outcome;
end:
    do
    :: atomic {
            if
            :: sweeping[0] && !locked[0] -> shard = 0
            :: sweeping[1] && !locked[1] -> shard = 1
            fi;
            locked[shard] = true;
            sweeping[shard] = false;
            in_slice[shard] = true
        };
        do
        :: step_in_shard();
            if
            :: atomic { cursor[shard] != NONE && outcome != BUSY -> member = 0; outcome = 0 }
            :: break
            fi
        od;
        atomic {
            in_slice[shard] = false;
            WHEN(cursor[shard] != NONE, STEP(queue_next_slice, sweeping[shard] = true));
            UNLOCK(locked[shard]);
            shard = 0;
            WHEN(outcome == BUSY, !walking[member]); /* until then, each slice would be the same */
            member = 0;
            outcome = 0
        }
    od
}

/* is_ahead_of_walk() */
#define IS_WALKED \
    (walking[GROUP] && KEPT(stay_for_walker) || pending[shard] && KEPT(stay_for_sweep))
#define IS_UNFINISHED \
    (LACKS(member, flags[GROUP]) && KEPT(stay_unmarked) || walking[member] && KEPT(stay_claimed))

/* belay__shard_move(), with belay__shard_leave() and belay__shard_enlist() */
active proctype thief()
{
    bit member, shard;
end:
    atomic {
        !locked[0] && !locked[1];
        MAYBE(member = 1);
        shard = home[member];
        if
        :: IS_WALKED && IS_UNFINISHED
        :: else ->
            WHEN(cursor[shard] == member, STEP(leave_moves_cursor, set_cursor(next[member])));
            if
            :: members[shard] == member -> members[shard] = next[member]
            :: else -> next[1 - member] = NONE
            fi;
            next[member] = members[1 - shard];
            members[1 - shard] = member;
            home[member] = 1 - shard
        fi;
        member = 0;
        shard = 0
    }
}

/* belay__walk() from a member's scope */
inline walk_member(wanted)
{
    flags[member] = flags[member] | wanted;
    STEP(reader_interrupts, interrupt());
    walking[member] = false
}

/* It comes to one member's scope, at any time. */
active proctype reader()
{
    bit member;
    bool must_see;
    byte passed;
    mtype outcome;

    atomic { MAYBE(member = 1) };
    if
    :: /* belay__scope_read(), with belay__scope_catch_up() and find_mark() */
        atomic { must_see = cancel_returned; passed = pending_walks > 0 };
        if
        :: passed && !flags[member] && KEPT(catch_up) ->
            passed = flags[GROUP];
            claim_when_free(member, passed);
            WHEN(outcome == CLAIMED, walk_member(passed))
        :: else
        fi;
        assert(flags[member] || !must_see)
    :: /* A timer's claim, and belay__cancel_claimed() */
        atomic { !locked[home[member]] -> claim(member, CANCELLED) };
        if
        :: outcome == CLAIMED && pending_walks && flags[GROUP] -> walking[member] = false
        :: outcome == CLAIMED && !(pending_walks && flags[GROUP]) -> walk_member(CANCELLED)
        :: else
        fi
    fi;
    atomic { member = 0; must_see = false; passed = 0; outcome = 0 }
}

active proctype at_rest()
{
    timeout;
    assert(interrupted[0] == flags[GROUP] && interrupted[1] == flags[GROUP]);
    assert(!pending_walks && !walking[0] && !walking[1] && !walking[GROUP])
}
