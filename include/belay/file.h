/**
 * @file
 * Files, by plain descriptor. The calls run on the blocking pool, so none holds up a worker.
 *
 *     BELAY_AWAIT_INTO(self->fd, belay_file_open(self->path, O_RDONLY, 0));
 *     BELAY_DEFER(close(self->fd));
 *     BELAY_AWAIT_INTO(self->size, belay_file_read(self->fd, self->data, sizeof self->data, 0));
 *
 * Each operation but belay_file_close() is a checkpoint, and one that is cancelled has changed
 * nothing on disk. A change that has begun is waited for, and gives its result. Each gives the
 * errors of its system call and of belay_blocking(). Paths are copied at once, so they may be C
 * locals; buffers belong in the frame or on the heap.
 */
#ifndef BELAY_FILE_H
#define BELAY_FILE_H

#include <belay/task.h>

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/types.h>

BELAY_EXTERN_C_BEGIN

/**
 * Operation: opens a file as `open` does, always with O_CLOEXEC, and gives its descriptor.
 *
 * Without O_CREAT or O_TRUNC a cancel does not wait for it, and the descriptor is closed if it
 * comes.
 */
#define belay_file_open(path, flags, mode) belay_file_open_op(BELAY_AWAITING, path, flags, mode)
/** The function behind belay_file_open(). */
BELAY_API belay_op belay_file_open_op(belay_await *await, BELAY_COPIED const char *path, int flags,
                                      mode_t mode) BELAY_MUST_USE;

/**
 * Operation: reads `size` bytes from `offset`, and gives their number: fewer only at the end.
 *
 * Up to 64 KB that are cached are read at once, on the worker. A cancel waits for at most the
 * megabyte being read. Gives -EINVAL if `size` is over INT_MAX or `offset` is negative.
 */
#define belay_file_read(fd, buffer, size, offset) \
    belay_file_read_op(BELAY_AWAITING, fd, buffer, size, offset)
/** The function behind belay_file_read(). */
BELAY_API belay_op belay_file_read_op(belay_await *await, int fd, void *buffer, size_t size,
                                      int64_t offset) BELAY_MUST_USE;

/**
 * Operation: writes all `size` bytes at `offset`, or at the end with O_APPEND. Gives 0.
 *
 * A cancel never stops it part-way, but an error such as -ENOSPC may.
 */
#define belay_file_write(fd, data, size, offset) \
    belay_file_write_op(BELAY_AWAITING, fd, data, size, offset)
/** The function behind belay_file_write(). */
BELAY_API belay_op belay_file_write_op(belay_await *await, int fd, const void *data, size_t size,
                                       int64_t offset) BELAY_MUST_USE;

/** Operation: `fsync`. Gives 0. */
#define belay_file_sync(fd) belay_file_sync_op(BELAY_AWAITING, fd)
/** The function behind belay_file_sync(). */
BELAY_API belay_op belay_file_sync_op(belay_await *await, int fd) BELAY_MUST_USE;

/** Operation: `stat`. Gives 0. A cancel does not wait for it. */
#define belay_file_stat(path, info) belay_file_stat_op(BELAY_AWAITING, path, info)
/** The function behind belay_file_stat(). */
BELAY_API belay_op belay_file_stat_op(belay_await *await, BELAY_COPIED const char *path,
                                      struct stat *info) BELAY_MUST_USE;

/** Operation: `fstat`. Gives 0. */
#define belay_file_fstat(fd, info) belay_file_fstat_op(BELAY_AWAITING, fd, info)
/** The function behind belay_file_fstat(). */
BELAY_API belay_op belay_file_fstat_op(belay_await *await, int fd,
                                       struct stat *info) BELAY_MUST_USE;

/** Operation: `rename`. Gives 0. */
#define belay_file_rename(from, to) belay_file_rename_op(BELAY_AWAITING, from, to)
/** The function behind belay_file_rename(). */
BELAY_API belay_op belay_file_rename_op(belay_await *await, BELAY_COPIED const char *from,
                                        BELAY_COPIED const char *to) BELAY_MUST_USE;

/** Operation: `unlink`. Gives 0. */
#define belay_file_unlink(path) belay_file_unlink_op(BELAY_AWAITING, path)
/** The function behind belay_file_unlink(). */
BELAY_API belay_op belay_file_unlink_op(belay_await *await,
                                        BELAY_COPIED const char *path) BELAY_MUST_USE;

/**
 * Operation: closes `*fd` and sets it to -1, so that a deferred `close` does no harm.
 *
 * For a close that may be slow or fail, as on a network file system. Gives 0 or the error of
 * `close`. Not a checkpoint: a cancel waits for it, unless the pool is full. Then it gives 0 at
 * once, the pool closes the file later, and any error goes to the error hook.
 */
#define belay_file_close(fd) belay_file_close_op(BELAY_AWAITING, fd)
/** The function behind belay_file_close(). */
BELAY_API belay_op belay_file_close_op(belay_await *await, int *fd) BELAY_MUST_USE;

BELAY_EXTERN_C_END

#endif
