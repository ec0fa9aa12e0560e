/*
 * Files. Each call is a job on the blocking pool, on both drivers.
 *
 * The ring would do no better. It copies cached pages inside the submitting call, however many, and
 * hands the rest to kernel threads that can stay on the worker's core and cannot be stopped either.
 */
#include "io/fd/descriptor.h"

#include <belay/blocking.h>
#include <belay/file.h>

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "sched/base/libc.h"
#include "sched/runtime/blocking.h"

enum {
    MOST_AT_ONCE = 64 * 1024, /* copying this much costs about what a trip to the pool does */
    READ_PIECE = 1024 * 1024, /* between checks for a cancel */
};

#define RETRYING(call) belay__status_of(TEMP_FAILURE_RETRY(call))

/* Calls on a path. The request is on the heap, so a cancel need not wait for a harmless one. */

struct request {
    int flags;
    mode_t mode;
    struct stat info;
    char *other_path; /* it follows `path` */
    char path[];
};

struct path_call {
    const char *name;
    int (*function)(void *request);
    void (*dispose)(void *request, int status); /* NULL if it must be waited for */
};

static int call_open(void *context)
{
    const struct request *request = context;

    return RETRYING(open(request->path, request->flags | O_CLOEXEC, request->mode));
}

static int call_stat(void *context)
{
    struct request *request = context;

    return RETRYING(stat(request->path, &request->info));
}

static int call_rename(void *context)
{
    const struct request *request = context;

    return RETRYING(rename(request->path, request->other_path));
}

static int call_unlink(void *context)
{
    const struct request *request = context;

    return RETRYING(unlink(request->path));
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
    const struct path_call *call;
    struct stat *info;
    struct request *request;
    int status;
};

static belay_op start_job(belay_await *await, const struct path_call *call,
                          struct request **request)
{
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
    BELAY_AWAIT_INTO(self->status, start_job(BELAY_AWAITING, self->call, &self->request));
    if (self->info)
        *self->info = self->request->info;
    BELAY_RETURN(self->status);
    BELAY_END;
}

struct path_arguments {
    const char *path;
    const char *other_path;
    int flags;
    mode_t mode;
    struct stat *info;
};

static struct request *request_new(const struct path_arguments *arguments)
{
    size_t size = strlen(arguments->path) + 1;
    size_t other_size = arguments->other_path ? strlen(arguments->other_path) + 1 : 0;
    struct request *request = malloc(sizeof *request + size + other_size);

    if (!request)
        return NULL;
    request->flags = arguments->flags;
    request->mode = arguments->mode;
    request->other_path = mempcpy(request->path, arguments->path, size);
    if (other_size)
        memcpy(request->other_path, arguments->other_path, other_size);
    return request;
}

static belay_op call_on_path(belay_await *await, const struct path_call *call,
                             struct path_arguments arguments)
{
    belay_await_check_pointer(await, arguments.info);
    if (!arguments.path)
        return belay_ready(-EINVAL);

    /* The frame comes first, so that the request has an owner from the start. */
    struct belay__path_call *frame =
        BELAY__NEW_FRAME(await, belay__path_call, .call = call, .info = arguments.info);
    if (frame)
        frame->request = request_new(&arguments);
    return belay_call_frame_op(await, frame);
}

belay_op belay_file_open_op(belay_await *await, const char *path, int flags, mode_t mode)
{
    static const struct path_call harmless = {"open", call_open, dispose_of_open};
    static const struct path_call changing = {"open", call_open, NULL};

    return call_on_path(await, flags & (O_CREAT | O_TRUNC) ? &changing : &harmless,
                        (struct path_arguments){.path = path, .flags = flags, .mode = mode});
}

belay_op belay_file_stat_op(belay_await *await, const char *path, struct stat *info)
{
    static const struct path_call call = {"stat", call_stat, dispose_of_stat};

    return call_on_path(await, &call, (struct path_arguments){.path = path, .info = info});
}

belay_op belay_file_rename_op(belay_await *await, const char *from, const char *to)
{
    static const struct path_call call = {"rename", call_rename, NULL};

    if (!to)
        return belay_ready(-EINVAL);
    return call_on_path(await, &call, (struct path_arguments){.path = from, .other_path = to});
}

belay_op belay_file_unlink_op(belay_await *await, const char *path)
{
    static const struct path_call call = {"unlink", call_unlink, NULL};

    return call_on_path(await, &call, (struct path_arguments){.path = path});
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
