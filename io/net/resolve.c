/*
 * Looking up host names, and connecting to the first of their addresses that accepts.
 */
#include "io/fd/address.h"
#include "io/net/lookup.h"

#include <belay/resolve.h>
#include <belay/retry.h>
#include <belay/wait.h>

#include <stdlib.h>
#include <string.h>

#define CONNECT_DELAY_NS BELAY_MS(250) /* as RFC 8305 recommends */

enum { LONGEST_NAME = 254, MOST_TRIED = 16 };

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
    return count ? belay_ready(count)
                 : belay__lookup_op(await, addresses, capacity, name.host, port);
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
