/**
 * @file
 * Waiting on a descriptor that something else owns, such as a socket of libpq or libcurl.
 */
#ifndef BELAY_READINESS_H
#define BELAY_READINESS_H

#include <belay/task.h>

#include <poll.h>

BELAY_EXTERN_C_BEGIN

/**
 * Operation: waits as `poll` does for any of `events`, such as `POLLIN | POLLOUT`.
 *
 * Gives the events that hold, which may include POLLERR and POLLHUP. It reads nothing and changes
 * no flag, and any number of tasks may wait on one descriptor. Once the await has ended, however it
 * ended, the owner may close it. Closing it earlier does not end the wait.
 *
 * It holds a duplicate while it waits, if the process has a descriptor to spare. If not, it works
 * all the same, but after an early close it may miss the events or give -EBADF.
 *
 * A checkpoint. Gives -EBADF, or -EINVAL for bits that are not events.
 */
#define belay_wait_fd(fd, events) belay_wait_fd_op(BELAY_AWAITING, fd, events)
/** The function behind belay_wait_fd(). */
BELAY_API belay_op belay_wait_fd_op(belay_await *await, int fd, int events) BELAY_MUST_USE;

BELAY_EXTERN_C_END

#endif
