/*
 * Files. Each call is a job on the blocking pool, on both drivers.
 *
 * The ring would do no better. It copies cached pages inside the submitting call, however many, and
 * hands the rest to kernel threads that can stay on the worker's core and cannot be stopped either.
 */
#include "io/fd/descriptor.h"
#include "sched/base/libc.h"
#include "sched/runtime/blocking.h"

#include <belay/blocking.h>
#include <belay/file.h>

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

enum {
    MOST_AT_ONCE = 64 * 1024, /* copying this much costs about what a trip to the pool does */
    READ_PIECE = 1024 * 1024, /* between checks for a cancel */
};

#define RETRYING(call) belay__status_of(TEMP_FAILURE_RETRY(call))

/* Calls on a path. The request is on the heap, so a cancel need not wait for a harmless one. */

struct path_call {
    const char *name;
    int (*function)(void *request);
    void (*dispose)(void *request, int status); /* NULL if it must be waited for */
    const char *path, *other_path;
    int flags;
    mode_t mode;
};

struct request {
    struct path_call
        call; /* first, so that a request is its call; its paths are the copies below */
    struct stat info;
    char paths[];
};

static int call_open(void *context)
{
    const struct path_call *call = context;

    return RETRYING(open(call->path, call->flags | O_CLOEXEC, call->mode));
}

static int call_stat(void *context)
{
    struct request *request = context;

    return RETRYING(stat(request->call.path, &request->info));
}

static int call_rename(void *context)
{
    const struct path_call *call = context;

    return RETRYING(rename(call->path, call->other_path));
}

static int call_unlink(void *context)
{
    const struct path_call *call = context;

    return RETRYING(unlink(call->path));
}

static void dispose_of_stat(void *request, int status)
{
    (void)status;
    free(request);
}

static void dispose_of_open(void *request, int status)
{
    if (status >= 0)
        close(status);
    free(request);
}

struct belay__path_call {
    struct stat *info;
    struct request *request;
    int status;
};

static belay_op start_job(belay_await *await, struct request **request)
{
    const struct path_call *call = &(*request)->call;

    if (call->dispose)
        return belay_blocking_owned_op(await, call->name, call->function, request, call->dispose);
    return belay_blocking_op(await, call->name, call->function, *request);
}

BELAY_STATIC_TASK(belay__path_call)
{
    BELAY_BEGIN;
    if (!self->request)
        BELAY_RETURN(-ENOMEM);
    BELAY_DEFER(free(self->request));
    BELAY_AWAIT_INTO(self->status, start_job(BELAY_AWAITING, &self->request));
    if (self->info)
        *self->info = self->request->info;
    BELAY_RETURN(self->status);
    BELAY_END;
}

static struct request *request_new(const struct path_call *call)
{
    const char *other_path = call->other_path ?: "";
    struct request *request = malloc(sizeof *request + strlen(call->path) + strlen(other_path) + 2);

    if (!request)
        return NULL;
    char *second = stpcpy(request->paths, call->path) + 1;
    stpcpy(second, other_path);
    request->call = *call;
    request->call.path = request->paths;
    request->call.other_path = second;
    return request;
}

static belay_op call_on_path(belay_await *await, const struct path_call *call, struct stat *info)
{
    belay_await_check_pointer(await, info);
    if (!call->path)
        return belay_ready(-EINVAL);

    /* The frame comes first, so that the request has an owner from the start. */
    struct belay__path_call *frame = BELAY__NEW_FRAME(await, belay__path_call, .info = info);
    if (frame)
        frame->request = request_new(call);
    return belay_call_frame_op(await, frame);
}

belay_op belay_file_open_op(belay_await *await, const char *path, int flags, mode_t mode)
{
    bool harmless = !(flags & (O_CREAT | O_TRUNC));
    struct path_call call = {"open",       call_open,      harmless ? dispose_of_open : NULL,
                             .path = path, .flags = flags, .mode = mode};

    return call_on_path(await, &call, NULL);
}

belay_op belay_file_stat_op(belay_await *await, const char *path, struct stat *info)
{
    struct path_call call = {"stat", call_stat, dispose_of_stat, .path = path};

    return call_on_path(await, &call, info);
}

belay_op belay_file_rename_op(belay_await *await, const char *from, const char *to)
{
    struct path_call call = {"rename", call_rename, .path = from, .other_path = to};

    return to ? call_on_path(await, &call, NULL) : belay_ready(-EINVAL);
}

belay_op belay_file_unlink_op(belay_await *await, const char *path)
{
    return call_on_path(await, &(struct path_call){"unlink", call_unlink, .path = path}, NULL);
}

/* Calls on a descriptor. They are all waited for, since the caller may close it afterwards. */

struct belay__file_call {
    const char *name;
    int (*function)(void *call);
    int fd;
    char *memory;
    size_t size;
    int64_t offset;
    int status;
};

BELAY_STATIC_TASK(belay__file_call)
{
    BELAY_BEGIN;
    BELAY_AWAIT_INTO(self->status,
                     belay_blocking_op(BELAY_AWAITING, self->name, self->function, self));
    BELAY_RETURN(self->status);
    BELAY_END;
}

/* Returns the number of bytes, an error or, on the pool, BELAY_CANCELLED. */
static int read_fully(int fd, char *buffer, size_t size, int64_t offset, int flags)
{
    size_t done = 0;

    for (int count = 1; count > 0 && done < size; done += (size_t)count) {
        struct iovec piece = {buffer + done, size - done < READ_PIECE ? size - done : READ_PIECE};

        if (belay_job_is_cancelled())
            return BELAY_CANCELLED;
        count = RETRYING(preadv2(fd, &piece, 1, offset + (int64_t)done, flags));
        if (count < 0)
            return count;
    }
    return (int)done;
}

static int call_read(void *context)
{
    const struct belay__file_call *call = context;

    return read_fully(call->fd, call->memory, call->size, call->offset, 0);
}

static int call_write(void *context)
{
    const struct belay__file_call *call = context;

    for (size_t done = 0; done < call->size;) {
        /* Linux writes less than 2 GB at a time, so the count is an int. */
        int count = RETRYING(
            pwrite(call->fd, call->memory + done, call->size - done, call->offset + (int64_t)done));

        if (count <= 0)
            return count ?: -EIO;
        done += (size_t)count;
    }
    return 0;
}

static int call_sync(void *context)
{
    const struct belay__file_call *call = context;

    return RETRYING(fsync(call->fd));
}

static int call_fstat(void *context)
{
    const struct belay__file_call *call = context;

    return RETRYING(fstat(call->fd, (struct stat *)(void *)call->memory));
}

/* Fails unless it is all cached. With O_DIRECT even RWF_NOWAIT would wait for the disk. */
static int read_cached(int fd, void *buffer, size_t size, int64_t offset)
{
    if (size > MOST_AT_ONCE || fcntl(fd, F_GETFL) & O_DIRECT)
        return -EAGAIN;
    return read_fully(fd, buffer, size, offset, RWF_NOWAIT);
}

belay_op belay_file_read_op(belay_await *await, int fd, void *buffer, size_t size, int64_t offset)
{
    belay_await_check_pointer(await, buffer);
    if (belay_await_cancelled(await))
        return belay_ready(BELAY_CANCELLED);
    if (size > INT_MAX || offset < 0)
        return belay_ready(-EINVAL);

    int count = read_cached(fd, buffer, size, offset);
    if (count >= 0)
        return belay_ready(count);
    return belay_call_op(await, belay__file_call, .name = "read", .function = call_read, .fd = fd,
                         .memory = buffer, .size = size, .offset = offset);
}

belay_op belay_file_write_op(belay_await *await, int fd, const void *data, size_t size,
                             int64_t offset)
{
    belay_await_check_pointer(await, data);
    return belay_call_op(await, belay__file_call, .name = "write", .function = call_write, .fd = fd,
                         .memory = (char *)data, .size = size, .offset = offset);
}

belay_op belay_file_sync_op(belay_await *await, int fd)
{
    return belay_call_op(await, belay__file_call, .name = "fsync", .function = call_sync, .fd = fd);
}

belay_op belay_file_fstat_op(belay_await *await, int fd, struct stat *info)
{
    belay_await_check_pointer(await, info);
    return belay_call_op(await, belay__file_call, .name = "fstat", .function = call_fstat, .fd = fd,
                         .memory = (char *)info);
}

/* Linux has released the descriptor even after EINTR, so this one is never repeated. */
static int call_close(void *fd)
{
    int status = belay__status_of(close((int)(intptr_t)fd));

    return status == -EINTR ? 0 : status;
}

belay_op belay_file_close_op(belay_await *await, int *fd)
{
    belay_await_check_pointer(await, fd);
    if (*fd < 0)
        return belay_ready(-EBADF);

    void *number = (void *)(intptr_t)*fd; /* NOLINT(performance-no-int-to-ptr) */
    *fd = -1;
    return belay__blocking_cleanup_op(await, "close", call_close, number);
}
