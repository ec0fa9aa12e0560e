/**
 * @file
 * All of belay: stackless tasks, structured cancellation, timers and I/O.
 */
#ifndef BELAY_H
#define BELAY_H

#include <belay/address.h>
#include <belay/base.h>
#include <belay/channel.h>
#include <belay/config.h>
#include <belay/group.h>
#include <belay/interval.h>
#include <belay/local.h>
#include <belay/net.h>
#include <belay/report.h>
#include <belay/runtime.h>
#include <belay/scope.h>
#include <belay/select.h>
#include <belay/stream.h>
#include <belay/sync.h>
#include <belay/task.h>
#include <belay/time.h>
#include <belay/wait.h>

#endif
