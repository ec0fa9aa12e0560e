#include "bench/workloads/ring.h"

#include "bench/workloads/trial.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* A completion's user_data is its descriptor, and above that one of these. */
enum kind { SEND, RECEIVE, ACCEPT };

static void offer_buffer(struct ring *ring, unsigned short id)
{
    io_uring_buf_ring_add(ring->pool, ring->buffers[id], RING_BUFFER_BYTES, id,
                          io_uring_buf_ring_mask(RING_BUFFERS), 0);
    io_uring_buf_ring_advance(ring->pool, 1);
}

void ring_open(struct ring *ring)
{
    struct io_uring_params setup = {.flags = IORING_SETUP_SINGLE_ISSUER | IORING_SETUP_CQSIZE |
                                             IORING_SETUP_DEFER_TASKRUN | IORING_SETUP_SUBMIT_ALL,
                                    .cq_entries = 8192};
    size_t pool_bytes = RING_BUFFERS * sizeof(struct io_uring_buf);

    must(io_uring_queue_init_params(1024, &ring->uring, &setup), "set up io_uring");
    ring->buffers = allocated(calloc(RING_BUFFERS, RING_BUFFER_BYTES));
    ring->pool = allocated(aligned_alloc((size_t)sysconf(_SC_PAGESIZE), pool_bytes));
    memset(ring->pool, 0, pool_bytes);
    struct io_uring_buf_reg pool = {.ring_addr = (uintptr_t)ring->pool,
                                    .ring_entries = RING_BUFFERS};
    must(io_uring_register_buf_ring(&ring->uring, &pool, 0), "give io_uring its buffers");
    for (unsigned id = 0; id < RING_BUFFERS; id++)
        offer_buffer(ring, id);
}

void ring_close(struct ring *ring)
{
    /* Closing a ring is asynchronous. This first keeps the kernel out of the buffers. */
    must(io_uring_unregister_buf_ring(&ring->uring, 0), "take back io_uring's buffers");
    io_uring_queue_exit(&ring->uring);
    free(ring->pool);
    free(ring->buffers);
    free(ring->progress);
}

static struct io_uring_sqe *new_entry(struct ring *ring, enum kind kind, int fd)
{
    struct io_uring_sqe *entry;

    while (!(entry = io_uring_get_sqe(&ring->uring)))
        must(io_uring_submit(&ring->uring), "submit to io_uring");
    io_uring_sqe_set_data64(entry, (uint64_t)kind << 32 | (uint32_t)fd);
    return entry;
}

void ring_accept(struct ring *ring, int listener)
{
    io_uring_prep_multishot_accept(new_entry(ring, ACCEPT, listener), listener, NULL, NULL, 0);
}

static void arm_receive(struct ring *ring, int fd)
{
    struct io_uring_sqe *entry = new_entry(ring, RECEIVE, fd);

    io_uring_prep_recv_multishot(entry, fd, NULL, 0, 0);
    entry->flags |= IOSQE_BUFFER_SELECT;
    entry->buf_group = 0;
}

void ring_receive(struct ring *ring, int fd)
{
    if ((size_t)fd >= ring->progress_count) {
        ring->progress_count = 2 * (size_t)fd + 1;
        ring->progress =
            allocated(reallocarray(ring->progress, ring->progress_count, sizeof *ring->progress));
    }
    ring->progress[fd] = 0;
    arm_receive(ring, fd);
}

void ring_send(struct ring *ring, int fd, const char *text)
{
    struct io_uring_sqe *entry = new_entry(ring, SEND, fd);

    io_uring_prep_send(entry, fd, text, strlen(text), MSG_WAITALL | MSG_NOSIGNAL);
    entry->flags |= IOSQE_CQE_SKIP_SUCCESS;
}

static void handle_receive(struct ring *ring, int fd, const struct io_uring_cqe *done)
{
    unsigned short id = done->flags >> IORING_CQE_BUFFER_SHIFT;
    bool goes_on = done->res > 0 || done->res == -ENOBUFS;

    if (done->res != -ENOBUFS)
        ring->on_data(ring, fd, ring->buffers[id], done->res);
    if (done->flags & IORING_CQE_F_BUFFER)
        offer_buffer(ring, id);
    if (goes_on && !(done->flags & IORING_CQE_F_MORE))
        arm_receive(ring, fd);
}

static void handle(struct ring *ring, const struct io_uring_cqe *done)
{
    int fd = (int)(uint32_t)done->user_data;

    if (done->user_data >> 32 == RECEIVE) {
        handle_receive(ring, fd, done);
    } else if (done->user_data >> 32 == ACCEPT) {
        ring_receive(ring, must(done->res, "accept a connection"));
        if (!(done->flags & IORING_CQE_F_MORE))
            ring_accept(ring, fd);
    }
}

void ring_turn(struct ring *ring, unsigned at_least)
{
    int status = at_least ? io_uring_submit_and_wait(&ring->uring, at_least)
                          : io_uring_submit_and_get_events(&ring->uring);
    struct io_uring_cqe *done;

    if (status != -EINTR && status != -EBUSY)
        must(status, "submit to io_uring");
    while (io_uring_peek_cqe(&ring->uring, &done) == 0) {
        handle(ring, done);
        io_uring_cqe_seen(&ring->uring, done);
    }
}
