#include "consumer_task.h"

BELAY_TASK(answer)
{
    BELAY_BEGIN;
    BELAY_RETURN(self->value);
    BELAY_END;
}
