/* Every scene in simulation, cancelled and dropped at each of its checkpoints. */
#include "tests/faults/scene.h"

#include <belay/test.h>

static int last_status;

static bool audit(void *scene, int status)
{
    scene_audit(scene, status);
    last_status = status;
    return status == 0 || status == BELAY_CANCELLED;
}

/* A drop leaves nobody to receive a timeout that had already come. */
static void hear(const belay_report *report, void *context)
{
    (void)context;
    if (report->kind != BELAY_REPORT_DROPPED && report->status != -ETIMEDOUT)
        FAIL("%s; the task ended with: %s", report->message, belay_strerror(last_status));
}

static void test_scene(const struct scene *scene)
{
    for (int round = 0; round < test_rounds(2); round++) {
        belay_simulation simulation = {
            .seed = test_random(), .on_error = hear, .check = audit, .context = (void *)scene};

        EXPECT_GT(belay_cancel_everywhere(&simulation, scene_play, .scene = scene), 4);
        EXPECT_EQ(last_status, 0);
    }
}

EACH_SCENE(TEST_SCENE)
