/* A task that reads a socket on which nothing comes. */
#ifndef TESTS_SCHED_DIAGNOSTICS_READER_H
#define TESTS_SCHED_DIAGNOSTICS_READER_H

#include "tests/sched/diagnostics/common.h"
#include "tests/support/sockets.h"

static atomic_int read_line;

struct reader {
    struct link link;
    char byte;
};

BELAY_STATIC_TASK(reader)
{
    BELAY_BEGIN;
    self->link = link_over_tcp();
    BELAY_DEFER(link_close(&self->link));
    read_line = NEXT_LINE;
    BELAY_AWAIT(belay_read(self->link.stream, &self->byte, 1));
    BELAY_END;
}

#endif
