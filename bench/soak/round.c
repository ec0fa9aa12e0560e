/* A round of the soak: tasks that carry on where the last round's were cancelled. */
#include "bench/common/terminal.h"
#include "bench/soak/soak.h"

#include <string.h>

uint64_t soak_random_below(struct soak_pair *pair, uint64_t bound)
{
    /* Relaxed, so that drawing a number orders nothing that the library should have ordered. */
    uint64_t bits =
        atomic_fetch_add_explicit(&pair->random, 0x9e3779b97f4a7c15, memory_order_relaxed);

    bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9;
    return (bits >> 32) % bound;
}

int64_t soak_moment_ns(struct soak_pair *pair)
{
    return (int64_t)soak_random_below(pair, soak_random_below(pair, 8) ? 30000 : 300000);
}

const char *soak_unsent(const struct soak_pair *pair, const struct soak_flow *flow)
{
    return pair->soak->pattern + flow->sent % SOAK_PERIOD;
}

void soak_note_sent(struct soak_pair *pair, struct soak_flow *flow, int size)
{
    flow->sent += (uint64_t)size;
    pair->counts[SOAK_BYTES_SENT] += size;
}

void soak_note_received(struct soak_pair *pair, struct soak_flow *flow, const char *data, int size)
{
    if (memcmp(data, pair->soak->pattern + flow->received % SOAK_PERIOD, (size_t)size) != 0)
        die("soak: bytes were lost or changed, %ju into a stream", (uintmax_t)flow->received);
    flow->received += (uint64_t)size;
    pair->counts[SOAK_BYTES_RECEIVED] += size;
}

void soak_note_item(struct soak_pair *pair, int64_t item)
{
    int64_t wanted = pair->counts[SOAK_ITEMS_RECEIVED]++;

    if (item != wanted)
        die("soak: item %jd came in place of item %jd", (intmax_t)item, (intmax_t)wanted);
}

void soak_swap_target(struct soak *soak, belay_scope *scope)
{
    belay_scope *earlier = atomic_exchange(&soak->target, scope);

    if (earlier)
        belay_scope_cancel(earlier);
    belay_scope_release(earlier);
}

/* The first member of each of a round's tasks. */
struct task_args {
    struct soak_pair *pair;
    struct soak_flow *flow;
};

struct send_bytes {
    struct task_args args;
    int size;
};

BELAY_STATIC_TASK(send_bytes)
{
    BELAY_BEGIN;
    self->size =
        1 + (int)soak_random_below(self->args.pair, 16U << soak_random_below(self->args.pair, 13));
    BELAY_AWAIT_INTO(self->size, belay_write_some(self->args.flow->from,
                                                  soak_unsent(self->args.pair, self->args.flow),
                                                  (size_t)self->size));
    soak_note_sent(self->args.pair, self->args.flow, self->size);
    BELAY_END;
}

struct receive_bytes {
    struct task_args args;
    const char *data;
    char buffer[2000];
    int size;
};

BELAY_STATIC_TASK(receive_bytes)
{
    BELAY_BEGIN;
    for (;;) {
        belay_stream *stream = self->args.flow->to;
        size_t size = 1 + soak_random_below(self->args.pair, sizeof self->buffer);

        self->data = self->buffer;
        switch (soak_random_below(self->args.pair, 4)) {
        case 0:
            BELAY_AWAIT_INTO(self->size, belay_read(stream, self->buffer, size));
            break;
        case 1:
            BELAY_AWAIT_INTO(self->size, belay_read_exactly(stream, self->buffer, size));
            break;
        case 2:
            BELAY_AWAIT(belay_select(&self->size, belay_on_read(stream, self->buffer, size),
                                     belay_on_hangup(stream)));
            break;
        default:
            BELAY_AWAIT_INTO(self->size, belay_peek(stream, size, &self->data));
            self->size = self->size < SOAK_LARGEST_WRITE ? self->size : SOAK_LARGEST_WRITE;
        }
        BELAY_CHECK(self->size ? self->size : -ENODATA);
        soak_note_received(self->args.pair, self->args.flow, self->data, self->size);
        if (self->data != self->buffer)
            belay_stream_consume(self->args.flow->to, (size_t)self->size);
    }
    BELAY_END;
}

struct send_item {
    struct task_args args;
    int64_t item;
};

BELAY_STATIC_TASK(send_item)
{
    BELAY_BEGIN;
    self->item = self->args.pair->counts[SOAK_ITEMS_SENT];
    BELAY_AWAIT(belay_channel_send(self->args.pair->channel, &self->item));
    self->args.pair->counts[SOAK_ITEMS_SENT]++;
    BELAY_END;
}

struct receive_item {
    struct task_args args;
    int64_t item;
};

BELAY_STATIC_TASK(receive_item)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_channel_receive(self->args.pair->channel, &self->item));
    soak_note_item(self->args.pair, self->item);
    BELAY_END;
}

struct use_permit {
    struct task_args args;
};

BELAY_STATIC_TASK(use_permit)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_semaphore_acquire(&self->args.pair->soak->permits, 1));
    BELAY_DEFER(belay_semaphore_release(&self->args.pair->soak->permits));
    if (++self->args.pair->soak->permit_holders > SOAK_PERMITS)
        die("soak: more permits are held than there are");
    BELAY_DEFER(self->args.pair->soak->permit_holders--);
    BELAY_AWAIT(belay_yield());
    BELAY_END;
}

/* Only a drop ends it. */
struct ignore_cancel {
    struct task_args args;
};

BELAY_STATIC_TASK(ignore_cancel)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_shield(belay_sleep(BELAY_FOREVER)));
    BELAY_END;
}

struct counted_task {
    struct soak_round *round;
    const belay_task_type *type;
    struct task_args args;
};

static void note_end(struct soak_round *round, const belay_task_type *type, int outcome)
{
    if (belay_is_error(outcome))
        die("soak: %s failed: %s", type->name, belay_strerror(outcome));
    if (outcome == BELAY_CANCELLED) {
        round->pair->counts[SOAK_TASKS_CANCELLED]++;
        round->hit = true;
    }
    round->pair->counts[SOAK_TASKS_ENDED]++;
}

BELAY_STATIC_TASK(counted_task)
{
    BELAY_BEGIN;
    BELAY_DEFER(note_end(self->round, self->type, belay_outcome()));
    BELAY_AWAIT(belay_call_type(self->type, &self->args, sizeof self->args));
    BELAY_END;
}

/* Spawns a task of this type one time in `one_in`. */
static void maybe_spawn(struct soak_round *round, unsigned one_in, const belay_task_type *type,
                        int flow)
{
    struct soak_pair *pair = round->pair;

    if (soak_random_below(pair, one_in) != 0)
        return;
    pair->counts[SOAK_TASKS_STARTED]++;
    int error = belay_spawn(&round->group, counted_task, .round = round, .type = type,
                            .args = {pair, &pair->flows[flow]});
    if (error)
        die("soak: cannot spawn: %s", belay_strerror(error));
}

static void spawn_tasks(struct soak_round *round)
{
    for (int flow = 0; flow < 2; flow++) {
        maybe_spawn(round, 12, BELAY_TASK_TYPE(send_bytes), flow);
        maybe_spawn(round, 1, BELAY_TASK_TYPE(receive_bytes), flow);
    }
    maybe_spawn(round, 2, BELAY_TASK_TYPE(send_item), 0);
    maybe_spawn(round, 2, BELAY_TASK_TYPE(receive_item), 0);
    maybe_spawn(round, 2, BELAY_TASK_TYPE(use_permit), 0);
}

enum { CANCEL, DEADLINE, TIMEOUT, FROM_OUTSIDE, DROP, ENDINGS };

BELAY_TASK(soak_round)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_scope_release(self->scope));
    spawn_tasks(self);
    self->ending = (int)soak_random_below(self->pair, ENDINGS);
    if (self->ending == TIMEOUT) {
        BELAY_CATCH(self->status,
                    belay_timeout(soak_moment_ns(self->pair), belay_join(&self->group)));
    } else if (self->ending == FROM_OUTSIDE) {
        self->scope = allocated(belay_scope_new());
        soak_swap_target(self->pair->soak, belay_scope_retain(self->scope));
        BELAY_CATCH(self->status, belay_within(self->scope, belay_join(&self->group)));
    } else if (self->ending == DEADLINE) {
        BELAY_CHECK(
            belay_group_set_deadline(&self->group, belay_now() + soak_moment_ns(self->pair)));
        BELAY_CATCH(self->status, belay_join(&self->group));
    } else {
        if (self->ending == DROP)
            maybe_spawn(self, 8, BELAY_TASK_TYPE(ignore_cancel), 0);
        BELAY_AWAIT(belay_sleep(soak_random_below(self->pair, 2) ? 0 : soak_moment_ns(self->pair)));
        BELAY_CHECK(belay_group_cancel_with(
            &self->group, .grace_ns = self->ending == DROP ? 1 + soak_moment_ns(self->pair) : 0));
        BELAY_AWAIT(belay_join(&self->group));
    }
    if (self->status != -ETIMEDOUT && self->status != -ECANCELED)
        BELAY_CHECK(self->status);
    self->pair->counts[SOAK_CANCELS] += self->hit;
    BELAY_END;
}
