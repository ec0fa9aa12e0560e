/*
 * How a rendezvous commits a parked select from outside. Both need the lock that guards the watch.
 */
#ifndef BELAY_SCHED_SYNC_SELECT_H
#define BELAY_SCHED_SYNC_SELECT_H

#include <belay/select.h>

/* Decides the select for this case, unless it is decided. The caller must then make it happen. */
bool belay__watch_claim(belay_watch *watch);

/* Whether a claim would fail. */
bool belay__watch_is_decided(const belay_watch *watch);

#endif
