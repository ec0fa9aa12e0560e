/* uthash, set so that an addition that runs out of memory leaves the item's `hh.tbl` NULL. */
#ifndef EXAMPLES_TABLE_H
#define EXAMPLES_TABLE_H

#define HASH_NONFATAL_OOM 1
#include <uthash.h>

#endif
