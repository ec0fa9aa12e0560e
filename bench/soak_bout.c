/* A bout of the soak: tasks that carry on where the last bout's were cancelled. */
#include "bench/soak.h"
#include "bench/terminal.h"

#include <string.h>

uint64_t soak_random_below(struct soak_lane *lane, uint64_t bound)
{
    /* Relaxed, so that drawing a number orders nothing that the library should have ordered. */
    uint64_t bits =
        atomic_fetch_add_explicit(&lane->random, 0x9e3779b97f4a7c15, memory_order_relaxed);

    bits = (bits ^ bits >> 31) * 0xbf58476d1ce4e5b9;
    return (bits >> 32) % bound;
}

int64_t soak_moment_ns(struct soak_lane *lane)
{
    return (int64_t)soak_random_below(lane, soak_random_below(lane, 8) ? 30000 : 300000);
}

const char *soak_unsent(const struct soak_lane *lane, const struct soak_flow *flow)
{
    return lane->soak->pattern + flow->sent % SOAK_PERIOD;
}

void soak_note_sent(struct soak_lane *lane, struct soak_flow *flow, int size)
{
    flow->sent += (uint64_t)size;
    lane->counts[SOAK_BYTES_SENT] += size;
}

void soak_note_received(struct soak_lane *lane, struct soak_flow *flow, const char *data, int size)
{
    if (memcmp(data, lane->soak->pattern + flow->received % SOAK_PERIOD, (size_t)size) != 0)
        die("soak: bytes were lost or changed, %ju into a stream", (uintmax_t)flow->received);
    flow->received += (uint64_t)size;
    lane->counts[SOAK_BYTES_RECEIVED] += size;
}

void soak_note_item(struct soak_lane *lane, int64_t item)
{
    int64_t wanted = lane->counts[SOAK_ITEMS_RECEIVED]++;

    if (item != wanted)
        die("soak: item %jd came in place of item %jd", (intmax_t)item, (intmax_t)wanted);
}

void soak_expose(struct soak *soak, belay_scope *scope)
{
    belay_scope *earlier = atomic_exchange(&soak->exposed, scope);

    if (earlier)
        belay_scope_cancel(earlier);
    belay_scope_release(earlier);
}

/* How the struct of each role begins. */
struct part {
    struct soak_lane *lane;
    struct soak_flow *flow;
};

struct send_bytes {
    struct part part;
    int size;
};

BELAY_STATIC_TASK(send_bytes)
{
    BELAY_BEGIN;
    self->size =
        1 + (int)soak_random_below(self->part.lane, 16U << soak_random_below(self->part.lane, 13));
    BELAY_AWAIT_INTO(self->size, belay_write_some(self->part.flow->from,
                                                  soak_unsent(self->part.lane, self->part.flow),
                                                  (size_t)self->size));
    soak_note_sent(self->part.lane, self->part.flow, self->size);
    BELAY_END;
}

struct receive_bytes {
    struct part part;
    const char *data;
    char buffer[2000];
    int size;
};

BELAY_STATIC_TASK(receive_bytes)
{
    BELAY_BEGIN;
    for (;;) {
        belay_stream *stream = self->part.flow->to;
        size_t size = 1 + soak_random_below(self->part.lane, sizeof self->buffer);

        self->data = self->buffer;
        switch (soak_random_below(self->part.lane, 4)) {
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
        soak_note_received(self->part.lane, self->part.flow, self->data, self->size);
        if (self->data != self->buffer)
            belay_stream_consume(self->part.flow->to, (size_t)self->size);
    }
    BELAY_END;
}

struct send_item {
    struct part part;
    int64_t item;
};

BELAY_STATIC_TASK(send_item)
{
    BELAY_BEGIN;
    self->item = self->part.lane->counts[SOAK_ITEMS_SENT];
    BELAY_AWAIT(belay_channel_send(self->part.lane->channel, &self->item));
    self->part.lane->counts[SOAK_ITEMS_SENT]++;
    BELAY_END;
}

struct receive_item {
    struct part part;
    int64_t item;
};

BELAY_STATIC_TASK(receive_item)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_channel_receive(self->part.lane->channel, &self->item));
    soak_note_item(self->part.lane, self->item);
    BELAY_END;
}

struct hold_permit {
    struct part part;
};

BELAY_STATIC_TASK(hold_permit)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_semaphore_acquire(&self->part.lane->soak->permits, 1));
    BELAY_DEFER(belay_semaphore_release(&self->part.lane->soak->permits));
    if (++self->part.lane->soak->permit_holders > SOAK_PERMITS)
        die("soak: more permits are held than there are");
    BELAY_DEFER(self->part.lane->soak->permit_holders--);
    BELAY_AWAIT(belay_yield());
    BELAY_END;
}

/* Only a drop ends it. */
struct ignore_cancel {
    struct part part;
};

BELAY_STATIC_TASK(ignore_cancel)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_shield(belay_sleep(BELAY_FOREVER)));
    BELAY_END;
}

struct actor {
    struct soak_bout *bout;
    const belay_task_type *role;
    struct part part;
};

static void note_end(struct soak_bout *bout, const belay_task_type *role, int outcome)
{
    if (belay_is_error(outcome))
        die("soak: %s failed: %s", role->name, belay_strerror(outcome));
    if (outcome == BELAY_CANCELLED) {
        bout->lane->counts[SOAK_TASKS_CANCELLED]++;
        bout->hit = true;
    }
    bout->lane->counts[SOAK_TASKS_ENDED]++;
}

BELAY_STATIC_TASK(actor)
{
    BELAY_BEGIN;
    BELAY_DEFER(note_end(self->bout, self->role, belay_outcome()));
    BELAY_AWAIT(belay_call_type(self->role, &self->part, sizeof self->part));
    BELAY_END;
}

static void cast(struct soak_bout *bout, unsigned one_in, const belay_task_type *role, int flow)
{
    struct soak_lane *lane = bout->lane;

    if (soak_random_below(lane, one_in) != 0)
        return;
    lane->counts[SOAK_TASKS_STARTED]++;
    int error = belay_spawn(&bout->group, actor, .bout = bout, .role = role,
                            .part = {lane, &lane->flows[flow]});
    if (error)
        die("soak: cannot spawn: %s", belay_strerror(error));
}

static void cast_all(struct soak_bout *bout)
{
    for (int flow = 0; flow < 2; flow++) {
        cast(bout, 12, BELAY_TASK_TYPE(send_bytes), flow);
        cast(bout, 1, BELAY_TASK_TYPE(receive_bytes), flow);
    }
    cast(bout, 2, BELAY_TASK_TYPE(send_item), 0);
    cast(bout, 2, BELAY_TASK_TYPE(receive_item), 0);
    cast(bout, 2, BELAY_TASK_TYPE(hold_permit), 0);
}

enum { CANCEL, DEADLINE, TIMEOUT, STRANGER, DROP, ENDINGS };

BELAY_TASK(soak_bout)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_scope_release(self->scope));
    cast_all(self);
    self->ending = (int)soak_random_below(self->lane, ENDINGS);
    if (self->ending == TIMEOUT) {
        BELAY_CATCH(self->status,
                    belay_timeout(soak_moment_ns(self->lane), belay_join(&self->group)));
    } else if (self->ending == STRANGER) {
        self->scope = allocated(belay_scope_new());
        soak_expose(self->lane->soak, belay_scope_retain(self->scope));
        BELAY_CATCH(self->status, belay_within(self->scope, belay_join(&self->group)));
    } else if (self->ending == DEADLINE) {
        BELAY_CHECK(
            belay_group_set_deadline(&self->group, belay_now() + soak_moment_ns(self->lane)));
        BELAY_CATCH(self->status, belay_join(&self->group));
    } else {
        if (self->ending == DROP)
            cast(self, 8, BELAY_TASK_TYPE(ignore_cancel), 0);
        BELAY_AWAIT(belay_sleep(soak_random_below(self->lane, 2) ? 0 : soak_moment_ns(self->lane)));
        BELAY_CHECK(belay_group_cancel_with(
            &self->group, .grace_ns = self->ending == DROP ? 1 + soak_moment_ns(self->lane) : 0));
        BELAY_AWAIT(belay_join(&self->group));
    }
    if (self->status != -ETIMEDOUT && self->status != -ECANCELED)
        BELAY_CHECK(self->status);
    self->lane->counts[SOAK_CANCELS] += self->hit;
    BELAY_END;
}
