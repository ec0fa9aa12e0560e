/* uthash, set so that an addition that runs out of memory leaves the item's `hh.tbl` NULL. */
#ifndef EXAMPLES_TABLE_H
#define EXAMPLES_TABLE_H

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

/* A table grows when a chain is this long. The usual 10 costs several cache misses a look-up. */
#undef HASH_BKT_CAPACITY_THRESH
#define HASH_BKT_CAPACITY_THRESH 6U

#endif
