#ifndef TESTS_ABI_CONSUMER_TASK_H
#define TESTS_ABI_CONSUMER_TASK_H

#include <belay.h>

struct answer {
    int value;
};

BELAY_DECLARE(answer);

#endif
