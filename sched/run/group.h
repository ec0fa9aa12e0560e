/*
 * What a task does with a group.
 *
 *   group.c          opening, cancelling and closing
 *   group_options.c  keeping its options from one join to the next
 *   spawn.c          adding a child
 *   limit.c          waiting for a place in a group with a limit
 *   policy.c         what the end of a child means, and what the join gives
 *   join.c           waiting for the end
 */
#ifndef BELAY_SCHED_RUN_GROUP_H
#define BELAY_SCHED_RUN_GROUP_H

#include "sched/ready/finish.h"
#include "sched/ready/shard.h"

/* Whether the running task's newest frame contains the group. */
static inline bool belay__owns(const struct belay__tcb *task, const belay_group *handle)
{
    return (uintptr_t)handle - (uintptr_t)(task->frame + 1) < task->frame->type->size;
}

/* Opens a worker's supervising group, which has no owner. */
void belay__group_init_root(struct belay__group *group, belay_group *handle,
                            struct belay__worker *worker);

/* Opens a group of the running frame that has no options or error from before; or gives NULL. */
struct belay__group *belay__group_open_default(struct belay__worker *worker, belay_group *handle);

/*
 * Finds the group for a caller who wants to add to it, opening it if that is the owner. Returns 0
 * or an error. If it sets `*held`, the caller must call belay__group_release().
 */
int belay__group_reach(belay_group *handle, struct belay__group **group, bool *held);

void belay__group_extension_init(struct belay__group_extension *extension,
                                 struct belay__group *group);

/* The group's extension, made if need be, or NULL. */
struct belay__group_extension *belay__group_extension(struct belay__group *group);

/* Cancels with a grace period. Returns 0, or -ENOMEM if that could not be set. */
int belay__group_cancel(struct belay__group *group, belay_cause cause,
                        const belay_cancel_options *options);

/* Cuts every tie by which a canceller could reach a group that has finished, but for its parent. */
void belay__group_detach(struct belay__group *group);

/* Frees what a finished, detached group refers to, once no canceller is at work on it. */
void belay__group_clear(struct belay__group *group);

/* Takes a free place under the limit, if nobody is in line for it. */
bool belay__limit_try_take(struct belay__group *group);
void belay__limit_give_back(struct belay__group *group);

/* Applies the policy to the end of the running task. `excused`: its own handle cancelled it. */
void belay__group_child_ended(struct belay__group *group, struct belay__tcb *task, int status,
                              bool excused);

/* What the join of a finished group gives, leaving the joiner's own scope aside. */
int belay__group_result(struct belay__group *group, bool joined_explicitly);

/* Each continues the wait of its name, and gives its status or BELAY__PENDING. */
int belay__join_resume(struct belay__worker *worker);
int belay__join_all_resume(struct belay__worker *worker);

/* Joins the running frame's groups as a section ends with `status`. Returns 0 or BELAY__PENDING. */
int belay__join_all(struct belay__worker *worker, int status);

#endif
