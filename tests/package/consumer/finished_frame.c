/* Reads from a frame that has finished, which AddressSanitizer must catch. */
#include <belay.h>

struct leak_address {
    int **address;
    int number;
};

BELAY_STATIC_TASK(leak_address)
{
    BELAY_BEGIN;
    *self->address = &self->number;
    BELAY_END;
}

struct use_address {
    int *address;
};

BELAY_STATIC_TASK(use_address)
{
    BELAY_BEGIN;
    BELAY_AWAIT(belay_call(leak_address, .address = &self->address));
    BELAY_RETURN(*self->address);
    BELAY_END;
}

int main(void)
{
    return belay_run(NULL, use_address);
}
