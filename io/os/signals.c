/*
 * Signals as a wait.
 *
 * A signalfd works only if every thread blocks the signal, which a library cannot arrange. So a
 * handler counts each signal and rings one eventfd, the *bell*. It never sees a subscription: each
 * polls its own duplicate of the bell, which nobody reads, and compares the counts with those
 * that it has delivered.
 */
#include "io/fd/descriptor.h"

#include <belay/signals.h>

#include <fcntl.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

/*
 * What the handler touches. Sequentially consistent, to pair catch_signal() with close_bell():
 * either the handler finds the bell gone, or it is counted in `ringers`.
 */
static atomic_ulong caught[NSIG];
static atomic_int bell = -1;
static atomic_uint ringers; /* handlers that may have read `bell` */

/* It guards what follows, and the setting of `bell`. */
static pthread_mutex_t registry_lock = PTHREAD_MUTEX_INITIALIZER;
static unsigned subscriptions;
static struct {
    unsigned subscribers;
    struct sigaction before;
} actions[NSIG];

/* The descriptor's lock guards the last two fields. */
struct belay_signals {
    struct belay__descriptor descriptor;
    bool wanted[NSIG];
    unsigned long delivered[NSIG];
    int latest; /* the search starts after it, so that a flood of one signal hides no other */
};

static void catch_signal(int number)
{
    int saved_errno = errno;

    caught[number]++;
    ringers++;
    int fd = bell;
    if (fd >= 0)
        eventfd_write(fd, 1);
    ringers--;
    errno = saved_errno;
}

/* Returning from the handler of a fault would only repeat it. */
static bool can_be_awaited(int number)
{
    return number > 0 && number < NSIG && number != SIGSEGV && number != SIGBUS &&
           number != SIGFPE && number != SIGILL;
}

/* The next four are called with the registry's lock held. */

static int subscribe(belay_signals *signals, int number)
{
    struct sigaction action = {.sa_handler = catch_signal, .sa_flags = SA_RESTART | SA_ONSTACK};

    if (!can_be_awaited(number))
        return -EINVAL;
    if (signals->wanted[number])
        return 0;
    signals->delivered[number] = caught[number];
    if (!actions[number].subscribers && sigaction(number, &action, &actions[number].before) < 0)
        return -errno;
    actions[number].subscribers++;
    signals->wanted[number] = true;
    return 0;
}

/* Returns the subscription's own descriptor for the bell, or an error. */
static int share_bell(void)
{
    if (bell < 0)
        bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    return bell < 0 ? -errno : belay__status_of(fcntl(bell, F_DUPFD_CLOEXEC, 0));
}

/* A handler that is still running must not write to the next owner of the number. */
static void close_bell(void)
{
    int fd = atomic_exchange(&bell, -1);

    for (unsigned rounds = 0; ringers;)
        belay__spin_relax(&rounds);
    if (fd >= 0)
        close(fd);
}

static void unsubscribe(belay_signals *signals)
{
    for (int number = 1; number < NSIG; number++) {
        if (signals->wanted[number] && --actions[number].subscribers == 0)
            sigaction(number, &actions[number].before, NULL);
    }
    if (--subscriptions == 0)
        close_bell();
}

static void destroy(struct belay__descriptor *descriptor)
{
    free(BELAY_CONTAINER_OF(descriptor, belay_signals, descriptor));
}

int belay_signals_open_array(belay_signals **signals, const int *numbers, size_t count)
{
    static const struct belay__descriptor_type type = {.destroy = destroy};

    if (count == 0)
        return -EINVAL;
    belay_signals *made = calloc(1, sizeof *made);
    if (!made)
        return -ENOMEM;

    pthread_mutex_lock(&registry_lock);
    subscriptions++;
    int fd = share_bell();
    int error = fd < 0 ? fd : 0;
    for (size_t i = 0; !error && i < count; i++)
        error = subscribe(made, numbers[i]);
    pthread_mutex_unlock(&registry_lock);

    belay__descriptor_init(&made->descriptor, &type, fd < 0 ? -1 : fd);
    if (error)
        belay_signals_close(made);
    else
        *signals = made;
    return error;
}

void belay_signals_close(belay_signals *signals)
{
    if (!signals)
        return;
    pthread_mutex_lock(&registry_lock);
    unsubscribe(signals);
    pthread_mutex_unlock(&registry_lock);
    belay__descriptor_close(&signals->descriptor);
}

static int attempt_wait(struct belay__descriptor *descriptor, belay_wait *wait)
{
    belay_signals *signals = BELAY_CONTAINER_OF(descriptor, belay_signals, descriptor);

    (void)wait;
    for (int step = 1; step <= NSIG; step++) {
        int number = (signals->latest + step) % NSIG;

        if (signals->wanted[number] && signals->delivered[number] != caught[number]) {
            signals->delivered[number]++;
            return signals->latest = number;
        }
    }
    return belay__descriptor_poll(descriptor, BELAY__READERS);
}

belay_op belay_signals_wait_op(belay_await *await, belay_signals *signals)
{
    BELAY__DEFINE_IO_WAIT(type, "signal", BELAY__READERS, attempt_wait, NULL);

    return belay__io_wait(await, &type, &signals->descriptor, NULL);
}
