/* Task handles, retries, the blocking pool, files, UDP and readiness. */
#include "bench/workloads/catalogue.h"
#include "bench/workloads/loopback.h"
#include "bench/workloads/share.h"

#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

struct delegator {
    struct share share;
    belay_group group;
    belay_task *task;
    int value;
};

BELAY_STATIC_TASK(delegator)
{
    BELAY_BEGIN;
    BELAY_DEFER(belay_task_release(self->task));
    while (next_item(&self->share)) {
        BELAY_CHECK(belay_spawn_task(&self->group, &self->task, give, .value = self->share.item));
        BELAY_AWAIT_INTO(self->value, belay_task_wait(self->task));
        self->share.sum += self->value;
        belay_task_release(self->task);
        self->task = NULL;
    }
    BELAY_END;
}

struct persist {
    struct give attempt;
    int value;
};

BELAY_STATIC_TASK(persist)
{
    BELAY_BEGIN;
    BELAY_AWAIT_INTO(self->value, belay_retry(BELAY_TASK_TYPE(give), &self->attempt));
    BELAY_RETURN(self->value);
    BELAY_END;
}

SHARE_AWAITING(retrier, belay_call(persist, .attempt = {ITEM}))

static int give_item(void *share)
{
    return (int)((struct share *)share)->item;
}

SHARE_AWAITING(employer, belay_blocking(give_item, &self->share))

/* A round with a temporary file, whose blocks each start with their number. */
struct with_file {
    struct trial *trial;
    FILE *file;
};

static off_t block_offset(const struct trial *trial, int64_t block)
{
    return block * trial->parameters.bytes;
}

struct file_writer {
    struct share share;
    int64_t *block;
};

BELAY_STATIC_TASK(file_writer)
{
    BELAY_BEGIN;
    self->block = new_message(&self->share);
    BELAY_DEFER(free(self->block));
    while (next_item(&self->share)) {
        self->share.sum += *self->block = self->share.item;
        BELAY_AWAIT(belay_file_write(fileno(self->share.common), self->block,
                                     message_size(&self->share),
                                     block_offset(self->share.trial, self->share.item)));
    }
    BELAY_END;
}

struct file_reader {
    struct share share;
    int64_t *block;
};

BELAY_STATIC_TASK(file_reader)
{
    BELAY_BEGIN;
    self->block = new_message(&self->share);
    BELAY_DEFER(free(self->block));
    while (next_item(&self->share)) {
        BELAY_AWAIT(belay_file_read(fileno(self->share.common), self->block,
                                    message_size(&self->share),
                                    block_offset(self->share.trial, self->share.item)));
        self->share.sum += *self->block;
    }
    BELAY_END;
}

/* It writes the file and reads it back, and times whichever of those is the workload's share. */
BELAY_STATIC_TASK(with_file)
{
    BELAY_BEGIN;
    self->file = tmpfile();
    if (!self->file)
        die("cannot make a temporary file: %m");
    BELAY_DEFER(fclose(self->file));
    BELAY_AWAIT(belay_call(share_out, .trial = self->trial, .common = self->file,
                           .task = BELAY_TASK_TYPE(file_writer)));
    BELAY_AWAIT(belay_call(share_out, .trial = self->trial, .common = self->file,
                           .task = BELAY_TASK_TYPE(file_reader)));
    BELAY_END;
}

static const char *object_to_file(const struct parameters *parameters)
{
    return parameters->n * parameters->bytes > 4000000000 ? "that file would be over 4 GB" : NULL;
}

struct reflector {
    belay_udp *socket;
    int64_t *message;
    size_t size;
    belay_address from;
};

BELAY_STATIC_TASK(reflector)
{
    BELAY_BEGIN;
    BELAY_DEFER(free(self->message));
    for (;;) {
        BELAY_AWAIT(belay_udp_receive(self->socket, self->message, self->size, &self->from));
        BELAY_AWAIT(belay_udp_send(self->socket, self->message, self->size, &self->from));
    }
    BELAY_END;
}

struct udp_pinger {
    struct share share;
    belay_udp *near, *far;
    int64_t *message;
    belay_group server;
};

BELAY_STATIC_TASK(udp_pinger)
{
    BELAY_BEGIN;
    self->message = new_message(&self->share);
    BELAY_DEFER(free(self->message), belay_udp_close(self->near), belay_udp_close(self->far));
    BELAY_CHECK(belay_udp_bind(&self->far, LOOPBACK, 0));
    BELAY_CHECK(belay_udp_connect(&self->near, belay_udp_address(self->far)));
    must(belay_spawn(&self->server, reflector, .socket = self->far,
                     .message = new_message(&self->share), .size = message_size(&self->share)),
         "spawn");
    while (next_item(&self->share)) {
        *self->message = self->share.item;
        BELAY_AWAIT(belay_udp_send(self->near, self->message, message_size(&self->share), NULL));
        *self->message = -1;
        BELAY_AWAIT(
            belay_timeout(BELAY_SEC(30), belay_udp_receive(self->near, self->message,
                                                           message_size(&self->share), NULL)));
        self->share.sum += *self->message;
    }
    belay_group_cancel(&self->server);
    BELAY_END;
}

struct signaller {
    int fd;
    eventfd_t value;
};

BELAY_STATIC_TASK(signaller)
{
    BELAY_BEGIN;
    BELAY_RETURN(eventfd_write(self->fd, self->value) == 0 ? 0 : -errno);
    BELAY_END;
}

struct watcher {
    struct share share;
    int fd;
    eventfd_t value;
    belay_group group;
};

BELAY_STATIC_TASK(watcher)
{
    BELAY_BEGIN;
    self->fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    BELAY_CHECK(self->fd < 0 ? -errno : 0);
    BELAY_DEFER(close(self->fd));
    while (next_item(&self->share)) {
        BELAY_CHECK(
            belay_spawn(&self->group, signaller, .fd = self->fd, .value = self->share.item + 1));
        BELAY_AWAIT(belay_wait_fd(self->fd, POLLIN));
        check(eventfd_read(self->fd, &self->value) == 0, "a descriptor was not ready");
        self->share.sum += (int64_t)self->value - 1;
    }
    BELAY_END;
}

const struct workload service_workloads[] = {
    {"task-handle", "Spawn a task, and wait on its handle",
     SHARED(share_out, delegator, 200000, 1)},
    {"retry", "Retry a task that succeeds at once", SHARED(share_out, retrier, 200000, 1)},
    {"blocking", "Run an empty job on the blocking pool, by 16 tasks",
     SHARED(share_out, employer, 20000, 16)},
    {"file-write", "Write 4 KB to the page cache, by 4 tasks",
     SHARED(with_file, file_writer, 4000, 4), .bytes = 4096, .objection = object_to_file},
    {"file-read", "Read 4 KB from the page cache, by 4 tasks",
     SHARED(with_file, file_reader, 4000, 4), .bytes = 4096, .objection = object_to_file},
    {"udp", "A round trip of 64 bytes, on one of 16 pairs of sockets",
     SHARED(share_out, udp_pinger, 10000, 16), .bytes = 64},
    {"wait-fd", "Wait for an eventfd that another task writes",
     SHARED(share_out, watcher, 10000, 1)},
    {0},
};
