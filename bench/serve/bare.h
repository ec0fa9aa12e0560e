#ifndef BENCH_SERVE_BARE_H
#define BENCH_SERVE_BARE_H

/* Serves from one thread with io_uring alone, and no timeouts: the floor for any runtime. */
_Noreturn void serve_bare(int port);

#endif
