/*
 * What debug builds add so that breakage shows. With NDEBUG all of it compiles to nothing.
 */
#ifndef BELAY_SCHED_BASE_CHECKS_H
#define BELAY_SCHED_BASE_CHECKS_H

#include <assert.h>
#include <stdbool.h>
#include <string.h>

/* Only belay's own tests set it, before they start a runtime. */
extern const char *belay__rule_off;

/* Guards one scheduling rule, so that tests/switch-off can show that some test depends on it. */
#ifdef NDEBUG
#define BELAY__RULE(name) true
#else
#define BELAY__RULE(name) (!belay__rule_off || strcmp(belay__rule_off, #name) != 0)
#endif

#endif
