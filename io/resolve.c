/*
 * Looking up host names, and connecting to the first of their addresses that accepts.
 */
#include "io/host.h"

#include <belay/blocking.h>
#include <belay/resolve.h>
#include <belay/retry.h>
#include <belay/wait.h>

#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CONNECT_DELAY_NS BELAY_MS(250) /* as RFC 8305 recommends */

enum { LONGEST_NAME = 254, MOST_TRIED = 16 };

struct name {
    char host[LONGEST_NAME + 1];
    int port;
};

/* Gives 0 or an error. */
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
 * Gives the number of addresses of a host that needs no lookup, or 0. `localhost` is one, as RFC
 * 6761 allows: a minimal container may have no hosts file.
 */
static int resolve_at_once(const struct name *name, belay_address *addresses, size_t capacity)
{
    if (belay_address_parse(&addresses[0], name->host, name->port) < 0)
        return 0;
    if (capacity == 1 || strcasecmp(name->host, "localhost") != 0)
        return 1;
    return belay_address_parse(&addresses[1], "::1", name->port) ?: 2;
}

struct lookup {
    struct name name;
    struct addrinfo *found;
};

static int look_up(void *context)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    struct lookup *lookup = context;
    struct addrinfo *found;
    char port[8];

    snprintf(port, sizeof port, "%d", lookup->name.port);
    switch (getaddrinfo(lookup->name.host, port, &hints, &found)) {
    case 0:
        lookup->found = found;
        return 0;
    case EAI_NONAME:
    case EAI_NODATA:
    case EAI_ADDRFAMILY:
        return -ENXIO;
    case EAI_AGAIN:
        return -EAGAIN;
    case EAI_MEMORY:
        return -ENOMEM;
    case EAI_SYSTEM:
        return errno ? -errno : -EIO;
    default:
        return -EIO;
    }
}

static void lookup_free(void *context, int status)
{
    struct lookup *lookup = context;

    (void)status;
    if (lookup && lookup->found)
        freeaddrinfo(lookup->found);
    free(lookup);
}

/* The first entry from here on that is of `family`, or that is not. */
static const struct addrinfo *find(const struct addrinfo *entry, int family, bool same)
{
    while (entry && (entry->ai_family == family) != same)
        entry = entry->ai_next;
    return entry;
}

/* Alternates the families, so that a broken one costs a connection only one delay. */
static int interleave(const struct addrinfo *found, belay_address *addresses, size_t capacity)
{
    int preferred = found->ai_family;
    const struct addrinfo *next[2] = {found, find(found, preferred, false)};
    int count = 0;

    for (int side = 0; (next[0] || next[1]) && (size_t)count < capacity; side = !side) {
        const struct addrinfo *entry = next[side];

        if (!entry)
            continue;
        addresses[count] = (belay_address){.size = entry->ai_addrlen};
        memcpy(&addresses[count++].storage, entry->ai_addr, entry->ai_addrlen);
        next[side] = find(entry->ai_next, preferred, side == 0);
    }
    return count;
}

struct belay__resolve {
    belay_address *addresses;
    size_t capacity;
    struct name name;
    struct lookup *lookup;
};

BELAY_STATIC_TASK(belay__resolve)
{
    BELAY_BEGIN;
    BELAY_CHECKPOINT;
    int count = resolve_at_once(&self->name, self->addresses, self->capacity);
    if (count)
        BELAY_RETURN(count);
    self->lookup = malloc(sizeof *self->lookup);
    if (!self->lookup)
        BELAY_RETURN(-ENOMEM);
    *self->lookup = (struct lookup){.name = self->name};
    BELAY_DEFER(lookup_free(self->lookup, 0));
    BELAY_AWAIT(belay_blocking_owned_op(BELAY_AWAITING, "getaddrinfo", look_up, &self->lookup,
                                        lookup_free));
    BELAY_RETURN(interleave(self->lookup->found, self->addresses, self->capacity));
    BELAY_END;
}

belay_op belay_resolve_op(belay_await *await, belay_address *addresses, size_t capacity,
                          const char *host, int port)
{
    struct name name;
    int error = capacity ? name_parse(&name, host, port) : -EINVAL;

    belay_await_check_pointer(await, addresses);
    if (error)
        return belay_ready(error);
    return belay_call_op(await, belay__resolve, .addresses = addresses, .capacity = capacity,
                         .name = name);
}

/* One address. The hedge copies it, so the results go to the original. */
struct belay__connect_attempt {
    struct belay__connect_attempt *original;
    const belay_address *address;
    belay_stream *stream;
    int status;
};

BELAY_STATIC_TASK(belay__connect_attempt)
{
    BELAY_BEGIN;
    BELAY_CATCH(self->original->status, belay_connect_to(&self->original->stream, self->address));
    BELAY_RETURN(self->original->status);
    BELAY_END;
}

static void close_loser(void *context, int index, int value)
{
    struct belay__connect_attempt *attempts = context;

    (void)value;
    belay_stream_close(attempts[index].stream);
}

/* "Network is unreachable" from IPv6 would hide "Connection refused" from IPv4. */
static bool says_little(int error)
{
    return error == -EAFNOSUPPORT || error == -EADDRNOTAVAIL || error == -ENETUNREACH;
}

static int clearest_error(const struct belay__connect_attempt *attempts, int count, int first)
{
    for (int i = 0; says_little(first) && i < count; i++) {
        if (attempts[i].status < 0 && !says_little(attempts[i].status))
            return attempts[i].status;
    }
    return first;
}

struct belay__connect_any {
    belay_stream **result;
    const belay_address *addresses;
    int count;
    struct belay__connect_attempt *attempts;
    int winner;
    int status;
};

BELAY_STATIC_TASK(belay__connect_any)
{
    BELAY_BEGIN;
    self->attempts = malloc(self->count * sizeof *self->attempts);
    if (!self->attempts)
        BELAY_RETURN(-ENOMEM);
    BELAY_DEFER(free(self->attempts));
    for (int i = 0; i < self->count; i++)
        self->attempts[i] = (struct belay__connect_attempt){.original = &self->attempts[i],
                                                            .address = &self->addresses[i]};

    BELAY_CATCH(self->status,
                belay_hedge(BELAY_TASK_TYPE(belay__connect_attempt), self->attempts, self->count,
                            .delay_ns = CONNECT_DELAY_NS, .winner = &self->winner,
                            .dispose = close_loser, .context = self->attempts, .quiet = true));
    if (self->status < 0)
        BELAY_RETURN(clearest_error(self->attempts, self->count, self->status));
    *self->result = self->attempts[self->winner].stream;
    BELAY_END;
}

belay_op belay_connect_any_op(belay_await *await, belay_stream **stream,
                              const belay_address *addresses, int count)
{
    belay_await_check_pointer(await, stream);
    belay_await_check_pointer(await, addresses);
    if (count <= 0)
        return belay_ready(-EINVAL);
    if (count == 1)
        return belay_connect_to_op(await, stream, addresses);
    return belay_call_op(await, belay__connect_any, .result = stream, .addresses = addresses,
                         .count = count);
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
