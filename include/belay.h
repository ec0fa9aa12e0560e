/**
 * @file
 * All of belay: stackless tasks, structured cancellation, timers and I/O.
 */
#ifndef BELAY_H
#define BELAY_H

#include <belay/address.h>
#include <belay/base.h>
#include <belay/blocking.h>
#include <belay/channel.h>
#include <belay/config.h>
#include <belay/explain.h>
#include <belay/file.h>
#include <belay/group.h>
#include <belay/interval.h>
#include <belay/local.h>
#include <belay/net.h>
#include <belay/readiness.h>
#include <belay/report.h>
#include <belay/resolve.h>
#include <belay/retry.h>
#include <belay/runtime.h>
#include <belay/scope.h>
#include <belay/select.h>
#include <belay/signals.h>
#include <belay/stream.h>
#include <belay/sync.h>
#include <belay/task.h>
#include <belay/task_handle.h>
#include <belay/time.h>
#include <belay/udp.h>
#include <belay/wait.h>

#endif
