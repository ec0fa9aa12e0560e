/*
 * Whom each worker steals from, and in what order.
 */
#ifndef BELAY_SCHED_TOPOLOGY_STEAL_ORDER_H
#define BELAY_SCHED_TOPOLOGY_STEAL_ORDER_H

#include "sched/topology/topology.h"

/* Gives each of the plan's places its victims. Returns 0 or -ENOMEM. */
int belay__steal_order_make(struct belay__plan *plan, belay_steal steal);

#endif
