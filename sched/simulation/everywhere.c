/*
 * A cancel at every await. Every scope of the simulation is PROBED, which sends each checkpoint to
 * belay__probe(); run n cancels the task at the nth. Up to there all runs are alike, having one
 * seed.
 */
#include <dirent.h>
#include <inttypes.h>
#include <stdio.h>

#include "sched/scope/cancel.h"
#include "sched/scope/handle.h"
#include "sched/simulation/simulation.h"
#include "sched/state/options.h"

BELAY__COLD void belay__probe(struct belay__tcb *task)
{
    struct belay__simulation *simulation = belay__simulation_here();
    uint64_t state = belay__cancelled_state(BELAY_BY_CALLER, 0);

    /* A task that was left in a busy loop would keep the worker from ever going idle. */
    if (simulation->stage == BELAY__SETTLING && simulation->now_ns > simulation->settled_ns)
        belay__simulation_conclude(belay__this_worker);
    if (simulation->stage != BELAY__UNDER_WAY || simulation->victim.type ||
        --simulation->checkpoints_left > 0)
        return;
    simulation->victim = *task->frame;
    belay__cancel(&simulation->observer.scope->linked.scope,
                  simulation->drops ? state | BELAY__DROPPED : state);
}

BELAY__COLD void belay__probe_abandoned(struct belay__simulation *simulation,
                                        const belay_hold *hold)
{
    if (simulation->probing && !(simulation->drops && simulation->victim.type))
        belay__simulation_fault(simulation, -EPROTO, "a %s was left held", hold->type->name);
}

/* Returns how many descriptors the process has open, or an error. */
static int count_descriptors(void)
{
    DIR *directory = opendir("/proc/self/fd");
    int count = 0;

    if (!directory)
        return -errno;
    while (readdir(directory))
        count++;
    closedir(directory);
    return count;
}

static int report(struct belay__simulation *run, uint64_t checkpoint)
{
    char when[256] = "with no cancel, ";

    if (run->victim.type) {
        const belay_site *site = belay__frame_site(&run->victim);

        (void)snprintf(when, sizeof when, "after a %s at checkpoint %" PRIu64 " (%.160s), ",
                       run->drops ? "drop" : "cancel", checkpoint, site ? site->text : "its start");
    }
    return belay__simulation_report(run, when);
}

/* Returns 1 if the run reached its checkpoint, 0 if it ended before that, or an error. */
static int run_once(const belay_simulation *options, const belay__frame *model, uint64_t checkpoint,
                    bool drops)
{
    struct belay__simulation run = {
        .options = *options, .probing = true, .drops = drops, .checkpoints_left = checkpoint};
    int before = count_descriptors();
    if (before < 0)
        return before;

    run.observer.scope = belay_scope_detached();
    run.self = run.observer.scope ? belay__task_copy(model) : NULL;
    int error = run.self ? belay__simulation_run(&run) : -ENOMEM;
    belay_scope_release(run.observer.scope);
    if (error)
        return error;

    int left = count_descriptors() - before;
    if (left > 0)
        belay__simulation_fault(&run, -EPROTO, "descriptors were left open: %d", left);
    return run.verdict ? report(&run, checkpoint) : run.victim.type != NULL;
}

int belay_cancel_everywhere_frame(void *frame, const belay_simulation *simulation,
                                  size_t simulation_size)
{
    belay_simulation options;
    int runs = 0;
    int status = BELAY__OPTIONS_READ(&options, simulation, simulation_size) ?: 1;

    if (!frame)
        return -ENOMEM;
    for (; status > 0; runs++)
        status = run_once(&options, belay__frame_of(frame), (uint64_t)runs / 2 + 1, runs % 2);
    belay__task_free(belay__this_worker, belay__task_of(frame));
    return status < 0 ? status : runs;
}
