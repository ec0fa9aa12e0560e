/*
 * For tests of I/O: loopback connections whose far end is a plain blocking descriptor.
 */
#ifndef TESTS_SUPPORT_SOCKETS_H
#define TESTS_SUPPORT_SOCKETS_H

#include "io/stream/stream.h"
#include "tests/support/tasks.h"

#include <belay.h>

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

/* A belay_stream and the other end of its connection. */
struct link {
    belay_stream *stream;
    int peer;
};

struct link link_over_tcp(void);
struct link link_over_unix(void);
struct link link_over_pipe(void); /* the stream is the reading end */

/* Closes whichever ends are still open. */
void link_close(struct link *link);
void link_close_peer(struct link *link);

/* A blocking socket, connected. */
int connect_blocking(const belay_address *address);

void send_all(int fd, const void *data, size_t size);
void send_text(int fd, const char *text);
void expect_to_receive(int fd, const char *wanted);

/* Closes so that the other end sees a reset. */
void close_with_reset(int fd);

/* Fills the stream's socket, so that a write of any size blocks. Gives the number of bytes. */
size_t fill_socket(belay_stream *stream);

/* Bytes that tell their own position, so that a gap or a repeat shows. */
void pattern_fill(char *data, size_t size, size_t position);
void pattern_expect(const char *data, size_t size, size_t position);
char *pattern_new(size_t size);

/* A thread that reads the pattern until the stream ends. */
struct sink {
    pthread_t thread;
    int fd;
    size_t size; /* what it read */
    int error;   /* how it ended: 0 if cleanly */
    atomic_bool done;
};

void sink_start(struct sink *sink, int fd);
void sink_join(struct sink *sink);

/* How many tasks are in one of the stream's queues. */
int count_waiting(belay_stream *stream, enum belay__io_queue queue);

int count_descriptors(void);

/* Raises the limit on descriptors, or skips the test. */
void need_descriptors(int count);

/* The CPU time of the whole process. */
int64_t cpu_time_ns(void);

/* The smallest ring and pool, so that the full, overflow and no-buffer paths run. */
belay_config cramped_config(int workers);

#endif
