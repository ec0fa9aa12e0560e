/*
 * Host names, by getaddrinfo() on the blocking pool.
 *
 * A lookup cannot be stopped, and one whose name server is dead keeps its thread long after its
 * waiters have given up. So all who ask for a name meanwhile share one lookup, and lookups get at
 * most half of the pool. The others wait in a queue of their own, and leave it with their last
 * waiter.
 */
#include "io/fd/address.h"
#include "sched/runtime/blocking.h"
#include "sched/state/worker.h"

#include <belay/resolve.h>

#include <netdb.h>
#include <search.h>
#include <stdlib.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum { LONGEST_NAME = 254, MOST_TRIED = 16 };

/* Under the pool's lock, but for `host`, which is constant. */
struct lookup {
    const char *host;   /* first, for compare_hosts(); it follows the struct */
    belay_link link;    /* in the queue, until it is running */
    belay_list waiters; /* waits */
    bool running;
};

/* In its wait, under the pool's lock. */
struct waiter {
    belay_runtime *runtime;
    belay_address *addresses;
    size_t capacity;
    int port;
    int status; /* BELAY_STILL_WAITING while it is among a lookup's waiters */
};

/*
 * With no descriptor for the hosts file or a name server, the C library says that the name is
 * unknown. It may leave the cause in errno, or may not. Returns that cause, or 0.
 */
static int lack_of_descriptors(int error)
{
    if (error != EMFILE && error != ENFILE) {
        int probe = eventfd(0, EFD_CLOEXEC);

        error = probe < 0 ? errno : close(probe);
    }
    return error == EMFILE || error == ENFILE ? -error : 0;
}

static int error_of(int failure, int system_error)
{
    switch (failure) {
    case EAI_NONAME:
    case EAI_NODATA:
#ifdef EAI_ADDRFAMILY
    case EAI_ADDRFAMILY:
#endif
        return -ENXIO;
    case EAI_AGAIN:
        return -EAGAIN;
    case EAI_MEMORY:
        return -ENOMEM;
    case EAI_SYSTEM:
        return system_error ? -system_error : -EIO;
    default:
        return -EIO;
    }
}

static int ask_system(const char *host, struct addrinfo **found)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};

    errno = 0;
    int failure = getaddrinfo(host, "0", &hints, found);
    int system_error = errno;
    return failure ? lack_of_descriptors(system_error) ?: error_of(failure, system_error) : 0;
}

/* Returns the first entry from here on that is of `family`, or that is not. */
static const struct addrinfo *find(const struct addrinfo *entry, int family, bool same)
{
    while (entry && (entry->ai_family == family) != same)
        entry = entry->ai_next;
    return entry;
}

static void store(belay_address *address, const struct addrinfo *entry, int port)
{
    _Static_assert(offsetof(struct sockaddr_in, sin_port) ==
                       offsetof(struct sockaddr_in6, sin6_port),
                   "both families keep the port in one place");

    *address = (belay_address){.size = entry->ai_addrlen};
    memcpy(&address->storage, entry->ai_addr, entry->ai_addrlen);
    memcpy((char *)&address->storage + offsetof(struct sockaddr_in, sin_port),
           &(in_port_t){htons((uint16_t)port)}, sizeof(in_port_t));
}

/* Alternates the families, so that a broken one costs a connection only one delay. */
static int interleave(const struct addrinfo *found, const struct waiter *waiter)
{
    int preferred = found->ai_family;
    const struct addrinfo *next[2] = {found, find(found, preferred, false)};
    int count = 0;

    for (int side = 0; (next[0] || next[1]) && (size_t)count < waiter->capacity; side = !side) {
        const struct addrinfo *entry = next[side];

        if (!entry)
            continue;
        store(&waiter->addresses[count++], entry, waiter->port);
        next[side] = find(entry->ai_next, preferred, side == 0);
    }
    return count;
}

static int compare_hosts(const void *left, const void *right)
{
    return strcasecmp(*(const char *const *)left, *(const char *const *)right);
}

/* The functions from here to want_job() are called with the pool's lock held. */

/* Returns the lookup of `host`, queued if it is new; or NULL if memory has run out. */
static struct lookup *find_or_add(struct belay__lookups *lookups, const char *host)
{
    void **node = tfind(&host, &lookups->by_host, compare_hosts);
    if (node)
        return *node;

    size_t size = strlen(host) + 1;
    struct lookup *lookup = malloc(sizeof *lookup + size);
    if (!lookup)
        return NULL;
    *lookup = (struct lookup){.host = memcpy(lookup + 1, host, size)};
    if (!tsearch(lookup, &lookups->by_host, compare_hosts)) {
        free(lookup);
        return NULL;
    }
    belay_list_append(&lookups->queued, &lookup->link);
    lookups->unanswered++;
    return lookup;
}

/* Whoever asks for its host from now on starts another lookup. */
static void retire(struct belay__lookups *lookups, struct lookup *lookup)
{
    if (!lookup->running)
        belay_list_remove(&lookups->queued, &lookup->link);
    tdelete(lookup, &lookups->by_host, compare_hosts);
    lookups->unanswered--;
}

/* Returns NULL if none is queued. */
static struct lookup *take_next(struct belay__lookups *lookups)
{
    if (!lookups->queued.first)
        return NULL;

    struct lookup *lookup = BELAY_CONTAINER_OF(lookups->queued.first, struct lookup, link);
    belay_list_remove(&lookups->queued, &lookup->link);
    lookup->running = true;
    return lookup;
}

/* Ends a running lookup. It lets go of the lock after each waiter, since workers may want it. */
static void answer(struct belay__blocking *pool, struct lookup *lookup,
                   const struct addrinfo *found, int error)
{
    retire(&pool->lookups, lookup);
    while (lookup->waiters.first) {
        belay_wait *wait = BELAY_CONTAINER_OF(lookup->waiters.first, belay_wait, link);
        struct waiter *waiter = BELAY_WAIT_DATA(wait, struct waiter);

        belay_list_remove(&lookup->waiters, &wait->link);
        waiter->status = error ?: interleave(found, waiter);
        belay_wake(wait);
        pthread_mutex_unlock(&pool->lock);
        pthread_mutex_lock(&pool->lock);
    }
    free(lookup);
}

/* Returns true, having counted it, if the caller must start a job. */
static bool want_job(belay_runtime *runtime)
{
    struct belay__lookups *lookups = &runtime->blocking.lookups;
    unsigned share = (runtime->settings.blocking_threads + 1) / 2;
    bool wanted = lookups->jobs < lookups->unanswered && lookups->jobs < share;

    lookups->jobs += wanted;
    return wanted;
}

/* A job does one lookup only, so that the next queues behind the pool's other jobs. */
static int run_job(void *context)
{
    struct belay__blocking *pool = &((belay_runtime *)context)->blocking;
    struct addrinfo *found = NULL;

    pthread_mutex_lock(&pool->lock);
    struct lookup *lookup = take_next(&pool->lookups);
    pthread_mutex_unlock(&pool->lock);
    if (!lookup)
        return 0;

    int error = ask_system(lookup->host, &found);
    pthread_mutex_lock(&pool->lock);
    answer(pool, lookup, found, error);
    pthread_mutex_unlock(&pool->lock);
    if (!error)
        freeaddrinfo(found);
    return 0;
}

/* An error means that the job could not run. The queue is then left to the others, if any. */
static void end_job(void *context, int error)
{
    belay_runtime *runtime = context;
    struct belay__blocking *pool = &runtime->blocking;
    struct belay__lookups *lookups = &pool->lookups;

    pthread_mutex_lock(&pool->lock);
    lookups->jobs--;
    while (error && !lookups->jobs && lookups->queued.first)
        answer(pool, take_next(lookups), NULL, error);
    bool goes_on = !error && want_job(runtime);
    pthread_mutex_unlock(&pool->lock);

    if (goes_on)
        belay__blocking_detach(runtime, "getaddrinfo", run_job, runtime, end_job);
}

static int resume(belay_wait *wait, bool cancelled)
{
    struct waiter *waiter = BELAY_WAIT_DATA(wait, struct waiter);
    struct belay__blocking *pool = &waiter->runtime->blocking;
    struct lookup *lookup = wait->object;

    pthread_mutex_lock(&pool->lock);
    int status = waiter->status;
    if (status == BELAY_STILL_WAITING && cancelled) {
        status = BELAY_CANCELLED;
        belay_list_remove(&lookup->waiters, &wait->link);
        if (!lookup->waiters.first && !lookup->running) {
            retire(&pool->lookups, lookup);
            free(lookup);
        }
    }
    pthread_mutex_unlock(&pool->lock);
    return status;
}

/* As belay_resolve(), for a host that needs a lookup. The caller has passed the checkpoint. */
static belay_op look_up(belay_await *await, belay_address *addresses, size_t capacity,
                        const char *host, int port)
{
    static const belay_wait_type type = {"name lookup", resume};
    belay_runtime *runtime = belay__worker_of(await)->runtime;
    struct belay__blocking *pool = &runtime->blocking;
    belay_wait *wait = belay_wait_begin(await, &type, NULL);

    if (!wait)
        return belay_ready(-ENOMEM);
    *BELAY_WAIT_DATA(wait, struct waiter) =
        (struct waiter){runtime, addresses, capacity, port, BELAY_STILL_WAITING};

    pthread_mutex_lock(&pool->lock);
    struct lookup *lookup = wait->object = find_or_add(&pool->lookups, host);
    if (lookup)
        belay_list_append(&lookup->waiters, &wait->link);
    bool needs_job = want_job(runtime);
    pthread_mutex_unlock(&pool->lock);

    if (needs_job)
        belay__blocking_detach(runtime, "getaddrinfo", run_job, runtime, end_job);
    return lookup ? belay_park() : belay_ready(-ENOMEM);
}

struct name {
    char host[LONGEST_NAME + 1];
    int port;
};

/* Returns 0 or an error. */
static int name_parse(struct name *name, const char *host, int port)
{
    if (!host || port < 0 || port > UINT16_MAX)
        return -EINVAL;
    size_t size = belay__host_trim(&host);
    if (size == 0 || size > LONGEST_NAME)
        return size ? -ENAMETOOLONG : -EINVAL;

    *name = (struct name){.port = port};
    memcpy(name->host, host, size);
    return 0;
}

/*
 * Returns the number of addresses of a host that needs no lookup, or 0. `localhost` is one, as RFC
 * 6761 allows: a minimal container may have no hosts file.
 */
static int resolve_at_once(const struct name *name, belay_address *addresses, size_t capacity)
{
    if (belay_address_parse(&addresses[0], name->host, name->port) < 0)
        return 0;
    if (capacity == 1 || strcasecmp(name->host, "localhost") != 0)
        return 1;
    /* Parsed as numbers, since a listener would bind both for an address parsed from the name. */
    return belay_address_parse(&addresses[0], "127.0.0.1", name->port)
               ?: belay_address_parse(&addresses[1], "::1", name->port) ?: 2;
}

belay_op belay_resolve_op(belay_await *await, belay_address *addresses, size_t capacity,
                          const char *host, int port)
{
    struct name name;
    int error = capacity ? name_parse(&name, host, port) : -EINVAL;

    belay_await_check_pointer(await, addresses);
    if (error)
        return belay_ready(error);
    if (belay_await_cancelled(await))
        return belay_ready(BELAY_CANCELLED);

    int count = resolve_at_once(&name, addresses, capacity);
    return count ? belay_ready(count) : look_up(await, addresses, capacity, name.host, port);
}

struct belay__connect_host {
    belay_stream **result;
    struct name name;
    int count;
    belay_address addresses[MOST_TRIED];
};

BELAY_STATIC_TASK(belay__connect_host)
{
    BELAY_BEGIN;
    BELAY_AWAIT_INTO(self->count,
                     belay_resolve(self->addresses, MOST_TRIED, self->name.host, self->name.port));
    BELAY_AWAIT(belay_connect_any(self->result, self->addresses, self->count));
    BELAY_END;
}

belay_op belay_connect_op(belay_await *await, belay_stream **stream, const char *host, int port)
{
    struct name name;
    belay_address known[2];
    int error = name_parse(&name, host, port);

    belay_await_check_pointer(await, stream);
    if (error)
        return belay_ready(belay_await_cancelled(await) ? BELAY_CANCELLED : error);
    if (resolve_at_once(&name, known, 2) == 1)
        return belay_connect_to_op(await, stream, known);
    return belay_call_op(await, belay__connect_host, .result = stream, .name = name);
}
