/* A line of a sample that ends in a comment with "error:" or "warning:" must give that message. */
#include <belay.h>

#include <alloca.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>

#define SAMPLE(name)            \
    struct name {               \
        int n;                  \
        char *text;             \
        char data[8];           \
        struct iovec piece;     \
        struct iovec *other;    \
        belay_group group;      \
        belay_stream *stream;   \
        belay_channel *channel; \
    };                          \
    BELAY_TASK(name)

#define PAUSE BELAY_AWAIT(belay_yield())

struct pair {
    int a, b;
};

int get(void);
void use(int number);
void touch(void *memory);
_Noreturn void die(void);
