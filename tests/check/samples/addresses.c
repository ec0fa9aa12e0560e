/* Pointers into the C stack. */
#include "sample.h"

struct child {
    char *text;
    struct pair pair;
    struct pair *pairs;
};

BELAY_DECLARE(child);

static char *global;

SAMPLE(local_pointers)
{
    BELAY_BEGIN;
    int x, *p = &x;
    *p = 1;
    PAUSE;
    use(*p); /* error: C local 'p' is used after an await */
    p = &x;  /* error: C local 'x' */
    x = 2;
    p = &x;
    use(*p);
    BELAY_END;
}

SAMPLE(stored)
{
    BELAY_BEGIN;
    char line[8] = "a b", *alias = line + 1;
    self->text = strchr(alias, ' ');
    global = &line[2];
    self->other->iov_base = self->n ? line : NULL;
    self->piece = (struct iovec){alloca(1), 1};
    self->n = (int)strlen(line) + line[0];
    puts(self->text);
    PAUSE;
    use(self->n);
    puts(self->data);
    puts(self->text);            /* error: the address of C local 'line' is used after an await */
    puts(global);                /* error: the address of C local 'line' */
    puts(self->other->iov_base); /* error: the address of C local 'line' */
    puts(self->piece.iov_base);  /* error: the address of memory from alloca */
    touch(self);                 /* error: the address of */
    BELAY_END;
}

SAMPLE(stored_by_copying)
{
    BELAY_BEGIN;
    char line[8] = "";
    struct iovec piece = {line, 1};
    memcpy(&self->piece, &piece, sizeof piece);
    memcpy(self->data, line, sizeof line);
    PAUSE;
    puts(self->data);
    puts(self->piece.iov_base); /* error: the address of C local 'line' */
    BELAY_END;
}

SAMPLE(stored_for_a_while)
{
    BELAY_BEGIN;
    char line[8] = "";
    self->text = line;
    touch(self);
    self->text = strdup(line);
    PAUSE;
    touch(self);
    BELAY_END;
}

SAMPLE(stored_for_a_defer)
{
    BELAY_BEGIN;
    char line[8] = "";
    BELAY_DEFER(puts(self->text)); /* error: the address of C local 'line' is used in a defer */
    self->text = line;
    BELAY_END;
}

SAMPLE(carried_round_a_loop)
{
    BELAY_BEGIN;
    char line[8], *older = NULL, *newer = NULL;
    while (get()) {
        older = newer;
        newer = line;
    }
    BELAY_AWAIT(belay_write(self->stream, older, 1)); /* error: the address of C local 'line' */
    BELAY_END;
}

#define SEND(data) BELAY_AWAIT(belay_timeout(1, belay_write(self->stream, data, 1)))
#define CALL(...) BELAY_AWAIT(belay_call(child, __VA_ARGS__))
#define SPAWN(...) BELAY_CHECK(belay_spawn(&self->group, child, __VA_ARGS__))
#define CALL_TYPE(arguments) BELAY_AWAIT(belay_call_type(BELAY_TASK_TYPE(child), arguments, 8))
#define SELECT(item) BELAY_AWAIT(belay_select(&self->n, belay_on_receive(self->channel, item)))

SAMPLE(lent)
{
    BELAY_BEGIN;
    char a[8], b[8], c[8], d[8], e[8], f[8], *either = a;
    struct pair pair = {1, 2};
    SPAWN(.pair = pair, .text = self->data);
    SPAWN(.text = b); /* error: the address of C local 'b' is given to an operation */
    either = self->data;
    SEND(either);
    SEND("constant");
    SEND(c);                             /* error: the address of C local 'c' is given */
    SEND(((char[]){1}));                 /* error: the address of a compound literal is given */
    CALL(.pairs = &(struct pair){1, 2}); /* error: the address of a compound literal is given */
    CALL(.pair = (struct pair){1, 2});
    CALL_TYPE(&(struct child){.text = self->data});
    CALL_TYPE(&(struct child){.text = d}); /* error: the address of C local 'd' is given */
    SELECT(&self->text);
    SELECT(e); /* error: the address of C local 'e' is given */
    self->piece.iov_base = f;
    BELAY_AWAIT(belay_writev(self->stream, &self->piece, 1)); /* error: .*C local 'f' */
    BELAY_END;
}
