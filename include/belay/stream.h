/**
 * @file
 * Streams of bytes: TCP connections, Unix sockets, pipes and files. <belay/net.h> makes sockets.
 *
 * Any task on any worker may use a stream. Reads take turns in the order they began, and so do
 * writes; a read and a write proceed together. Every operation is a checkpoint.
 *
 * A cancelled read of any kind loses nothing: what has arrived waits in the stream for the next
 * one. A cancelled write never leaves half a message unnoticed.
 *
 * The memory given to an operation must last until its await ends, so it belongs in the frame or on
 * the heap; an address on the C stack stops the program. Besides the kernel's errors and -ENOMEM,
 * any operation gives -EBADF once the stream is closed and -ECONNABORTED once it is aborted. None
 * raises SIGPIPE.
 */
#ifndef BELAY_STREAM_H
#define BELAY_STREAM_H

#include <belay/scope.h>
#include <belay/select.h>

#include <sys/uio.h>

BELAY_EXTERN_C_BEGIN

/** A counted handle to a stream. */
typedef struct belay_stream belay_stream;

/**
 * Operation: reads up to `size` bytes, waiting for at least one.
 *
 * Gives their number, or 0 at the end of the stream. Gives -EINVAL if `size` is 0.
 */
#define belay_read(stream, buffer, size) belay_read_op(BELAY_AWAITING, stream, buffer, size)
/** The function behind belay_read(). */
BELAY_API belay_op belay_read_op(belay_await *await, belay_stream *stream, void *buffer,
                                 size_t size) BELAY_MUST_USE;

/**
 * Operation: reads `size` bytes, or none.
 *
 * Gives `size`; 0 if the stream ends before the first byte; or -ENODATA if it ends part-way, and
 * then those bytes stay in the stream. Gives -EINVAL if `size` is over INT_MAX.
 */
#define belay_read_exactly(stream, buffer, size) \
    belay_read_exactly_op(BELAY_AWAITING, stream, buffer, size)
/** The function behind belay_read_exactly(). */
BELAY_API belay_op belay_read_exactly_op(belay_await *await, belay_stream *stream, void *buffer,
                                         size_t size) BELAY_MUST_USE;

/**
 * Operation: reads through the first `delimiter`, or reads nothing.
 *
 * `delimiter` is a string such as `"\r\n"`; the empty string stands for one zero byte. Gives the
 * number of bytes, which include the delimiter and are not terminated, or 0 at the end of the
 * stream. Gives -EMSGSIZE if `size` bytes hold no delimiter, and -ENODATA if the stream ends before
 * one; the bytes then stay in the stream.
 */
#define belay_read_until(stream, buffer, size, delimiter) \
    belay_read_until_op(BELAY_AWAITING, stream, buffer, size, delimiter)
/** The function behind belay_read_until(). */
BELAY_API belay_op belay_read_until_op(belay_await *await, belay_stream *stream, void *buffer,
                                       size_t size, const char *delimiter) BELAY_MUST_USE;

/**
 * Operation: waits for `at_least` unread bytes, and points `*data` at them without consuming any.
 *
 * Gives the number of bytes at `*data`. It may be more than `at_least`, and is less only at the end
 * of the stream. A parser that needs more asks again for one more than it got. The bytes stay put,
 * across awaits too, until the next read, peek or consume, or the end of the caller's reference.
 * So a task that peeks needs no buffer of its own, but must be the only reader meanwhile.
 *
 * Gives -EINVAL if `at_least` is 0 or over INT_MAX.
 */
#define belay_peek(stream, at_least, data) belay_peek_op(BELAY_AWAITING, stream, at_least, data)
/** The function behind belay_peek(). */
BELAY_API belay_op belay_peek_op(belay_await *await, belay_stream *stream, size_t at_least,
                                 const char **data) BELAY_MUST_USE;

/**
 * Discards `size` bytes that belay_peek() showed. Gives 0.
 *
 * Gives -EINVAL if fewer are buffered, or -EBUSY if a task is waiting to read. Then it discards
 * nothing, and the error hook hears of it too.
 */
BELAY_API int belay_stream_consume(belay_stream *stream, size_t size);

/** How many bytes the stream has taken from the kernel that nobody has read yet. */
BELAY_API size_t belay_stream_buffered(belay_stream *stream);

/**
 * Operation: waits until the peer has closed, reset or shut down its sending side. Gives 0.
 *
 * It consumes nothing, and does not hold up readers. The end of a TCP stream travels behind its
 * data, so it cannot arrive while unread data fills the socket. The task resumes ahead of ordinary
 * work, as a cancelled one does.
 */
#define belay_wait_hangup(stream) belay_wait_hangup_op(BELAY_AWAITING, stream)
/** The function behind belay_wait_hangup(). */
BELAY_API belay_op belay_wait_hangup_op(belay_await *await, belay_stream *stream) BELAY_MUST_USE;

/**
 * Operation: runs `op` in a child scope that the peer's hang-up cancels. No task is spawned.
 *
 * Gives -ECONNRESET if that stopped it, and otherwise what `op` gives. A hang-up is what
 * belay_wait_hangup() waits for, so a peer that has only shut down its sending side counts.
 * Closing, detaching or aborting the stream cancels `op` too, and then it gives -EBADF or
 * -ECONNABORTED. Inside, belay_cancel_reason() gives BELAY_BY_HANGUP, with that error as its code.
 *
 * It acts as a belay_timeout() that expires at the hang-up: a wait that it directly wraps gives a
 * result that is ready, and after a known hang-up `op` stops at its first checkpoint. Any number of
 * tasks may use it on one stream.
 */
#define belay_while_connected(stream, op) \
    BELAY__WRAP(belay_while_connected_enter(BELAY_AWAITING, stream), op)
/** As belay_timeout_enter(), for belay_while_connected(). belay_leave_op() closes the scope. */
BELAY_API bool belay_while_connected_enter(belay_await *await, belay_stream *stream);

/**
 * The select case of belay_read(). It stands behind any task that is waiting to read.
 *
 * A task that selects on a stream needs a reference to it for as long as the select lasts.
 */
BELAY_API belay_case belay_on_read(belay_stream *stream, void *buffer, size_t size);

/**
 * A select case that happens when a read would not wait, and consumes nothing.
 *
 * Its result is the number of bytes buffered, 0 at the end of the stream, or the read's error.
 */
BELAY_API belay_case belay_on_readable(belay_stream *stream);

/** The select case of belay_wait_hangup(). */
BELAY_API belay_case belay_on_hangup(belay_stream *stream);

/**
 * Operation: sends a whole message, never interleaved with another. Gives 0 once the kernel has it.
 *
 * It then arrives, or its loss is reported: by a later operation's error, or to the error hook.
 *
 * Cancelled part-way, it aborts the stream. Cancelled before its first byte, it leaves the stream
 * usable; but unless a later write or shutdown succeeds, the connection ends with a reset, so that
 * the peer does not take the missing message for a clean end. Earlier messages arrive first.
 */
#define belay_write(stream, data, size) belay_write_op(BELAY_AWAITING, stream, data, size)
/** The function behind belay_write(). */
BELAY_API belay_op belay_write_op(belay_await *await, belay_stream *stream, const void *data,
                                  size_t size) BELAY_MUST_USE;

/** Operation: as belay_write(), for a message in any number of pieces. They are not changed. */
#define belay_writev(stream, pieces, count) belay_writev_op(BELAY_AWAITING, stream, pieces, count)
/** The function behind belay_writev(). */
BELAY_API belay_op belay_writev_op(belay_await *await, belay_stream *stream,
                                   const struct iovec *pieces, size_t count) BELAY_MUST_USE;

/**
 * Operation: sends as much as the kernel will take, waiting until that is at least one byte.
 *
 * Gives the exact number sent. If it is cancelled it sent nothing, and the stream is as it was.
 */
#define belay_write_some(stream, data, size) belay_write_some_op(BELAY_AWAITING, stream, data, size)
/** The function behind belay_write_some(). */
BELAY_API belay_op belay_write_some_op(belay_await *await, belay_stream *stream, const void *data,
                                       size_t size) BELAY_MUST_USE;

/**
 * Operation: as belay_write(), for `size` bytes of the open file `fd` from `offset`, with no copy.
 *
 * The file's position does not move. Gives -ENODATA if the file ends first. That and the file's
 * errors leave the stream as a cancel would. Pages that are not cached are read on the worker's own
 * time.
 */
#define belay_send_file(stream, fd, offset, size) \
    belay_send_file_op(BELAY_AWAITING, stream, fd, offset, size)
/** The function behind belay_send_file(). */
BELAY_API belay_op belay_send_file_op(belay_await *await, belay_stream *stream, int fd,
                                      int64_t offset, uint64_t size) BELAY_MUST_USE;

/**
 * Operation: ends a socket's sending side, after the writes that began before it. Gives 0.
 *
 * The peer reads the end of the stream. Reads here go on, and later writes give -EPIPE.
 */
#define belay_stream_shutdown(stream) belay_stream_shutdown_op(BELAY_AWAITING, stream)
/** The function behind belay_stream_shutdown(). */
BELAY_API belay_op belay_stream_shutdown_op(belay_await *await,
                                            belay_stream *stream) BELAY_MUST_USE;

/**
 * Closes the stream, and gives up the caller's reference. NULL is allowed.
 *
 * Operations of those who share it, waiting or to come, give -EBADF. It never waits, even with
 * SO_LINGER: the runtime keeps a TCP connection, discarding its input, until the peer has all that
 * was written. Callable from any thread, even after the runtime has gone.
 */
BELAY_API void belay_stream_close(belay_stream *stream);

/**
 * Resets a TCP connection at once. The caller keeps its reference. Callable from any thread.
 *
 * It gives up what has not arrived yet, with no report. Unix sockets and pipes have no reset,
 * so their peer sees the end of the stream.
 */
BELAY_API void belay_stream_abort(belay_stream *stream);

/** Adds a reference, for one who shares the stream, and returns it. Callable from any thread. */
BELAY_API belay_stream *belay_stream_retain(belay_stream *stream);

/** Gives up a reference; only the last closes the stream. NULL is allowed. From any thread. */
BELAY_API void belay_stream_release(belay_stream *stream);

/**
 * Makes a stream of a connected stream socket, a pipe, a terminal or a file. From any thread.
 *
 * Gives 0, and the stream then owns `fd`. Otherwise the caller keeps it: -EBADF, -ENOMEM, or
 * -EINVAL for a directory or another kind of socket. A close or detach restores its flags.
 *
 * A file is read and written from its position, on the blocking pool. A write gives -EBUSY while
 * bytes that were read ahead are unread.
 */
BELAY_API int belay_stream_adopt(belay_stream **stream, int fd) BELAY_MUST_USE;

/**
 * Operation: takes the descriptor back out of a stream, which then counts as closed.
 *
 * Gives the descriptor, which blocks if it was adopted so or is an end of a pipe or pair. The
 * caller still has its reference to give up. After an error the stream is as it was:
 *
 * - -EBUSY: another task is waiting on it, or it holds unread bytes. Read belay_stream_buffered()
 *   bytes and try again.
 * - The connection's error, such as -ECONNRESET, which the descriptor would no longer show.
 * - -ECONNABORTED: a write was cancelled, and no later one has made up for it.
 */
#define belay_stream_detach(stream) belay_stream_detach_op(BELAY_AWAITING, stream)
/** The function behind belay_stream_detach(). */
BELAY_API belay_op belay_stream_detach_op(belay_await *await, belay_stream *stream) BELAY_MUST_USE;

/**
 * The stream's descriptor, or -EBADF if it is closed. For queries such as `fstat`: reading, writing
 * or closing it corrupts a stream that is in use.
 */
BELAY_API int belay_stream_fd(belay_stream *stream);

/**
 * Makes a pipe. Gives 0 or an error. Callable from any thread.
 *
 * An end that no task has used blocks, so belay_stream_fd() of it suits a child process.
 */
BELAY_API int belay_pipe(belay_stream **reader, belay_stream **writer) BELAY_MUST_USE;

/** As belay_pipe(), for two Unix sockets connected to each other. */
BELAY_API int belay_stream_pair(belay_stream **one, belay_stream **other) BELAY_MUST_USE;

BELAY_EXTERN_C_END

#endif
