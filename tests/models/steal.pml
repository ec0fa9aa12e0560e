/*
 * The run queues of sched/state/run_queue.h, and take() in steal.c: two workers rob each other while a third
 * thread spawns. Each task must run once, a pinned one at home; nobody may deadlock; and the join
 * must end once, after the last task, however the group's references (finish.h) move with the tasks.
 */
#include "common.inc"

#define TASKS 3
#define PINNED 0 /* a task, of worker 0 */

chan queue[2] = [TASKS] of { byte }; /* oldest first */
bool locked[2];
byte members[2]; /* of each worker's shard */
byte references = 1;  /* the spawner's, and one for each shard with members */
byte runs[TASKS];
byte joins;

/* drop_reference(), and belay__group_finish() if it was the last */
inline drop_reference()
{
    atomic { references--; WHEN(!references, joins++; assert(runs[0] && runs[1] && runs[2] && joins == 1)) }
}

/* belay__shard_leave() */
inline leave(worker)
{
    members[worker]--;
    WHEN(!members[worker], STEP(empty_shard_lets_go, drop_reference()))
}

/* move_oldest() and belay__shard_move() */
inline move_oldest(victim)
{
    queue[victim] ? <task>;
    if
    :: task == PINNED && KEPT(leave_pinned)
    :: else ->
        STEP(retain_before_moving, WHEN(!members[me], references++));
        leave(victim);
        members[me]++;
        STEP(remove_from_victim, queue[victim] ? _);
        queue[me] ! task
    fi
}

/* take(), which only tries for either lock */
inline take(victim)
{
    if
    :: STEP(visit_victim, LOCK(locked[victim]))
    :: locked[victim] -> goto passed
    fi;
    if
    :: atomic { !locked[me] -> locked[me] = true };
        WHEN(len(queue[victim]), move_oldest(victim));
        UNLOCK(locked[me])
    :: locked[me] && KEPT(only_try_own_lock)
    fi;
    WHEN(KEPT(visit_victim), UNLOCK(locked[victim]));
passed:
    skip
}

/* take_next(), give_turn() and retire(). Which task is next is only a matter of fairness. */
inline run_next()
{
    LOCK(locked[me]);
    if
    :: queue[me] ?? [0] -> task = 0
    :: queue[me] ?? [1] -> task = 1
    :: queue[me] ?? [2] -> task = 2
    :: empty(queue[me]) -> task = TASKS
    fi;
    if
    :: task < TASKS ->
        queue[me] ?? eval(task);
        UNLOCK(locked[me]);
        atomic { assert(!runs[task] && (task != PINNED || me == 0)); runs[task]++ };
        LOCK(locked[me]);
        leave(me)
    :: else
    fi;
    UNLOCK(locked[me])
}

/* Lengths are read here with no lock, as the hints that they are. */
active [2] proctype worker()
{
    bit me = _pid;
    byte task, thefts;
end:
    do
    :: len(queue[me]) -> run_next(); task = 0
    :: len(queue[1 - me]) && thefts < 2 -> thefts++; take(1 - me); task = 0
    od
}

/* start() in spawn.c with belay__shard_join(), and then belay__group_release() */
active proctype spawner()
{
    byte task;
    bit at;

    for (task : 0 .. TASKS - 1) {
        MAYBE(at = task != PINNED);
        LOCK(locked[at]);
        STEP(retain_on_joining, WHEN(!members[at], references++));
        members[at]++;
        queue[at] ! task;
        UNLOCK(locked[at])
    };
    drop_reference();
    joins == 1
}
