// Every macro that is not part of a task's body, from C++. The task itself is in consumer_task.c.
#include <belay.h>
#include <belay/test.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <string>

#include "consumer_task.h"

#define EXPECT(condition) \
    ((condition) ? (void)0 : (std::fprintf(stderr, "expected %s\n", #condition), std::exit(1)))

static void use_channels()
{
    int disposed = 0, item = 7;
    auto dispose = [](void *sum, void *lost) {
        *static_cast<int *>(sum) += *static_cast<int *>(lost);
    };
    belay_channel *channel =
        belay_channel_new(sizeof item, 2, .dispose = dispose, .context = &disposed);
    belay_channel *reply = belay_oneshot_new(sizeof item);

    EXPECT(belay_channel_try_send(channel, &item) == 0);
    EXPECT(belay_channel_send_blocking(reply, &item, BELAY_MS(1.5)) == 0);
    EXPECT(belay_channel_receive_blocking(reply, &item, BELAY_SEC(1)) == 1);
    EXPECT(belay_channel_try_receive(reply, &item) == 0);
    belay_channel_release(reply);
    belay_channel_release(channel);
    belay_channel_release(belay_channel_new(1, BELAY_UNBOUNDED));
    EXPECT(disposed == 7);
}

static void use_a_runtime()
{
    belay_runtime *runtime;
    belay_task *task;
    belay_group closed = {};
    int status;

    EXPECT(belay_runtime_start(&runtime, BELAY_CONFIG(.workers = 2, .trace = true)) == 0);
    EXPECT(belay_runtime_spawn(runtime, answer) == 0);
    EXPECT(belay_submit(runtime, &task, answer, .value = 3) == 0);
    EXPECT(belay_task_wait_blocking(task, BELAY_FOREVER, &status) == 0 && status == 3);
    belay_task_release(task);
    EXPECT(belay_spawn_with((.runtime = runtime, .pinned = true, .worker = 1), answer) == 0);
    EXPECT(belay_spawn(&closed, answer) == -EPERM);
    EXPECT(belay_spawn_on(&closed, status, answer) == -EPERM);
    EXPECT(belay_spawn_task(&closed, &task, answer) == -EPERM);
    EXPECT(belay_group_open(&closed, .policy = BELAY_RACE) == -EPERM);
    EXPECT(belay_group_cancel_with(&closed, .code = 1) == 0);
    EXPECT(belay_runtime_stop(runtime, BELAY_FOREVER) == 0);
}

int main()
{
    belay_scope *scope = belay_scope_detached();
    belay_signals *signals;

    EXPECT(belay_version() == std::to_string(BELAY_VERSION_MAJOR) + "." +
                                  std::to_string(BELAY_VERSION_MINOR) + "." +
                                  std::to_string(BELAY_VERSION_PATCH));
    EXPECT(belay_scope_spawn(scope, answer) == -ESHUTDOWN);
    belay_scope_cancel_with(scope, .code = 5, .grace_ns = BELAY_US(10));
    EXPECT(belay_scope_reason(scope).code == 5);
    belay_scope_release(scope);
    EXPECT(belay_signals_open(&signals, SIGUSR1, SIGUSR2) == 0);
    belay_signals_close(signals);
    EXPECT(belay_run(BELAY_CONFIG(.workers = 1, .spin_ns = BELAY_OFF), answer, .value = 42) == 42);
    EXPECT(belay_simulate(BELAY_SIMULATION(.seed = 1, .reset_one_in = 9), answer, .value = 4) == 4);
    EXPECT(belay_cancel_everywhere(nullptr, answer) > 0);
    use_channels();
    use_a_runtime();
}
