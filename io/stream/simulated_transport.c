/*
 * A simulation's faults, between a stream and the kernel. Its flags are all false: a short pull
 * proves nothing here, and a writer's timer would put off the verdict on a deadlock.
 */
#include "io/stream/stream.h"

static int pull(int fd, void *context)
{
    struct belay__pull_request part = *(struct belay__pull_request *)context;

    return belay__simulation_transfer(fd, &part.size)
               ?: belay__transport_base(part.stream->transport)->pull(fd, &part);
}

static int push(int fd, void *context)
{
    struct belay__message part = *(struct belay__message *)context;
    size_t size = MIN(part.size, BELAY__TURN_BYTES);
    int error = belay__simulation_transfer(fd, &size);

    if (size < part.size)
        part.count = 0;
    part.size = size;
    return error ?: belay__transport_base(part.stream->transport)->push(fd, &part);
}

const struct belay__transport belay__simulated_transport = {.pull = pull, .push = push};
