/**
 * @file
 * Channels: queues of fixed-size items, with any number of senders and receivers.
 *
 * Waiters are served in the order in which they came. An item is always in exactly one place: a
 * send that does not give 0 leaves it with the sender, and a receive that does not give 1 takes
 * nothing. Tasks of several runtimes, and plain threads, may share a channel.
 *
 * The macros take a pointer to the item, and give -EINVAL unless it points to something of the
 * channel's item size. The functions behind them take that size as an argument.
 */
#ifndef BELAY_CHANNEL_H
#define BELAY_CHANNEL_H

#include <belay/time.h>

BELAY_EXTERN_C_BEGIN

/** A counted handle to a channel. Some reference must outlast each wait on it. */
typedef struct belay_channel belay_channel;

/** The capacity of a channel whose senders never wait. */
#define BELAY_UNBOUNDED SIZE_MAX

/** The options of belay_channel_new() and belay_oneshot_new(). */
typedef struct belay_channel_options {
    /** Frees an item that was sent and that nobody will receive. Called with no lock held. */
    void (*dispose)(void *context, void *item);
    void *context; /**< For `dispose`. */
} belay_channel_options;

/**
 * `belay_channel_new(item_size, capacity, ...)` makes a channel, with designated initialisers of
 * belay_channel_options.
 *
 * `capacity` counts items, or is BELAY_UNBOUNDED. With 0 it is a rendezvous: a send waits for a
 * receive. NULL if memory has run out. Callable from any thread.
 */
#define belay_channel_new(item_size, ...)                         \
    belay_channel_new_sized(item_size, BELAY__FIRST(__VA_ARGS__), \
                            BELAY__OPTIONS(belay_channel_options, BELAY__OTHERS(__VA_ARGS__)))
/** The function behind belay_channel_new(). */
BELAY_API belay_channel *belay_channel_new_sized(size_t item_size, size_t capacity,
                                                 const belay_channel_options *options,
                                                 size_t options_size) BELAY_MUST_USE;

/**
 * `belay_oneshot_new(item_size, ...)` makes a channel for one reply: its first send closes it.
 *
 * That send never waits. Closing it unsent tells the receiver that no reply will come.
 */
#define belay_oneshot_new(...)                         \
    belay_oneshot_new_sized(BELAY__FIRST(__VA_ARGS__), \
                            BELAY__OPTIONS(belay_channel_options, BELAY__OTHERS(__VA_ARGS__)))
/** The function behind belay_oneshot_new(). */
BELAY_API belay_channel *belay_oneshot_new_sized(size_t item_size,
                                                 const belay_channel_options *options,
                                                 size_t options_size) BELAY_MUST_USE;

/** Adds a reference and returns `channel`. Callable from any thread. */
BELAY_API belay_channel *belay_channel_retain(belay_channel *channel);

/**
 * Gives up a reference. The last one disposes of the items that are left.
 *
 * Releasing the last one under a parked wait is a misuse: it closes the channel, which that wait
 * then frees, and tells the error hook. NULL is allowed. Callable from any thread.
 */
BELAY_API void belay_channel_release(belay_channel *channel);

/**
 * Closes a channel: sends give -EPIPE, and receivers get what is buffered and then the end.
 *
 * Either side may call it, and more than once. Callable from any thread.
 */
BELAY_API void belay_channel_close(belay_channel *channel);

/** Closes a channel that nobody will read, and disposes of its items. Callable from any thread. */
BELAY_API void belay_channel_discard(belay_channel *channel);

/** How many items are buffered at this moment. Callable from any thread. */
BELAY_API size_t belay_channel_length(belay_channel *channel);

/**
 * Operation: waits for room, then copies `*item` into the channel. A checkpoint.
 *
 * Gives 0; -EPIPE if the channel is closed; or -ENOMEM. A rendezvous that has happened gives 0 even
 * if a cancel has come since.
 */
#define belay_channel_send(channel, item) \
    belay_channel_send_op(BELAY_AWAITING, channel, item, sizeof *(item))
/** The function behind belay_channel_send(). */
BELAY_API belay_op belay_channel_send_op(belay_await *await, belay_channel *channel,
                                         const void *item, size_t size) BELAY_MUST_USE;

/**
 * Operation: waits for an item and moves it to `*item`. A checkpoint.
 *
 * Gives 1; 0 at the end of a closed channel; or -ENOMEM. A rendezvous that has happened gives 1
 * even if a cancel has come since.
 */
#define belay_channel_receive(channel, item) \
    belay_channel_receive_op(BELAY_AWAITING, channel, item, sizeof *(item))
/** The function behind belay_channel_receive(). */
BELAY_API belay_op belay_channel_receive_op(belay_await *await, belay_channel *channel, void *item,
                                            size_t size) BELAY_MUST_USE;

/** As belay_channel_send(), but gives -EAGAIN where that would wait. Callable from any thread. */
#define belay_channel_try_send(channel, item) \
    BELAY__MUST_USE(belay_channel_try_send_sized(channel, item, sizeof *(item)))
/** The function behind belay_channel_try_send(). */
BELAY_API int belay_channel_try_send_sized(belay_channel *channel, const void *item,
                                           size_t size) BELAY_MUST_USE;

/** As belay_channel_receive(), but gives -EAGAIN where that would wait. From any thread. */
#define belay_channel_try_receive(channel, item) \
    BELAY__MUST_USE(belay_channel_try_receive_sized(channel, item, sizeof *(item)))
/** The function behind belay_channel_try_receive(). */
BELAY_API int belay_channel_try_receive_sized(belay_channel *channel, void *item,
                                              size_t size) BELAY_MUST_USE;

/**
 * As belay_channel_send(), for a plain thread, which waits in the same line as the tasks.
 *
 * Gives -ETIMEDOUT after `limit_ns`, which may be BELAY_FOREVER; or -EDEADLK on a worker.
 */
#define belay_channel_send_blocking(channel, item, limit_ns) \
    BELAY__MUST_USE(belay_channel_send_blocking_sized(channel, item, sizeof *(item), limit_ns))
/** The function behind belay_channel_send_blocking(). */
BELAY_API int belay_channel_send_blocking_sized(belay_channel *channel, const void *item,
                                                size_t size, int64_t limit_ns) BELAY_MUST_USE;

/** As belay_channel_receive(), for a plain thread. See belay_channel_send_blocking(). */
#define belay_channel_receive_blocking(channel, item, limit_ns) \
    BELAY__MUST_USE(belay_channel_receive_blocking_sized(channel, item, sizeof *(item), limit_ns))
/** The function behind belay_channel_receive_blocking(). */
BELAY_API int belay_channel_receive_blocking_sized(belay_channel *channel, void *item, size_t size,
                                                   int64_t limit_ns) BELAY_MUST_USE;

BELAY_EXTERN_C_END

#endif
