#include "bench/workloads/share.h"

#include <stdlib.h>

int64_t *new_message(const struct share *share)
{
    return allocated(calloc(message_size(share), 1));
}

static int spawn_share(struct share_out *round, int64_t index)
{
    const struct parameters *parameters = &round->trial->parameters;
    struct share share = {.trial = round->trial,
                          .common = round->common,
                          .index = (size_t)index,
                          .item = parameters->n * index / parameters->tasks - 1,
                          .end = parameters->n * (index + 1) / parameters->tasks,
                          .total = &round->totals[index]};

    return belay_spawn_type(&round->group, round->task, &share, sizeof share);
}

BELAY_TASK(share_out)
{
    BELAY_BEGIN;
    self->totals = allocated(calloc((size_t)self->trial->parameters.tasks, sizeof *self->totals));
    BELAY_DEFER(free(self->totals));
    if (!self->task)
        self->task = self->trial->workload->share;
    if (self->task == self->trial->workload->share)
        stopwatch_restart(self->trial);
    for (int64_t i = 0; i < self->trial->parameters.tasks; i++)
        BELAY_CHECK(spawn_share(self, i));
    BELAY_AWAIT(belay_join(&self->group));
    stopwatch_stop(self->trial);

    int64_t sum = 0;
    for (int64_t i = 0; i < self->trial->parameters.tasks; i++)
        sum += self->totals[i];
    check(sum == sum_below(self->trial->parameters.n), "an item was lost or repeated");
    BELAY_END;
}

BELAY_TASK(give)
{
    BELAY_BEGIN;
    BELAY_RETURN(self->value);
    BELAY_END;
}
