/* Cost: threads that each record labelled draws into buffers of their own, and share one queue. */
#include "vk_common.h"

#include <pthread.h>

enum {
    MOST_THREADS = 64,
    LABELS_PER_BUFFER = 4,
    DRAWS_PER_LABEL = 50,
    COMMANDS_PER_DRAW = 5,
    /* Allocate, begin, end, submit and free the buffer, begin and end the pass, bind, wait, reset. */
    CALLS_PER_BUFFER = 10 + LABELS_PER_BUFFER * (2 + DRAWS_PER_LABEL * COMMANDS_PER_DRAW),
};

static struct renderer shared;
static pthread_mutex_t queue_lock = PTHREAD_MUTEX_INITIALIZER;
static PFN_vkCmdBeginDebugUtilsLabelEXT begin_label;
static PFN_vkCmdEndDebugUtilsLabelEXT end_label;

struct worker {
    pthread_t thread;
    long buffers;
    int64_t cpu_ns;
};

static void record_draw(VkCommandBuffer commands, uint32_t bits)
{
    vkCmdBindIndexBuffer(commands, shared.buffer, bits % 256 * 4, VK_INDEX_TYPE_UINT32);
    vkCmdSetViewport(commands, 0, 1, &(VkViewport){bits % 250, bits / 256 % 250, 2, 2, 0, 1});
    vkCmdSetScissor(commands, 0, 1, &(VkRect2D){.extent = {SIDE - bits % 4, SIDE}});
    push_shading(&shared, commands, (struct shading){1, unit_from_byte(bits, 0)});
    vkCmdDraw(commands, QUAD_VERTICES, 1, 0, 0);
}

static void run_buffer(const struct renderer *own, uint64_t *random)
{
    const VkDebugUtilsLabelEXT label = {
        .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT,
        .pLabelName = "objects",
    };
    VkCommandBuffer commands = new_commands(own);
    begin_commands(commands);
    begin_pass(own, commands);
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_GRAPHICS, own->pipeline);
    for (int i = 0; i < LABELS_PER_BUFFER; i++) {
        begin_label(commands, &label);
        for (int draw = 0; draw < DRAWS_PER_LABEL; draw++)
            record_draw(commands, random_next(random));
        end_label(commands);
    }
    vkCmdEndRenderPass(commands);
    CHECK(vkEndCommandBuffer(commands));

    pthread_mutex_lock(&queue_lock);
    submit(own, &commands, 1);
    pthread_mutex_unlock(&queue_lock);
    wait_for_submit(own);
    vkFreeCommandBuffers(own->device, own->pool, 1, &commands);
}

static void *work(void *argument)
{
    struct worker *worker = argument;
    struct renderer own = shared;
    const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
    CHECK(vkCreateCommandPool(own.device, &pool, NULL, &own.pool));
    const VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    CHECK(vkCreateFence(own.device, &fence, NULL, &own.fence));

    uint64_t random = 1;
    run_buffer(&own, &random); /* the driver compiles here, not in the timed loop */
    int64_t start_ns = thread_cpu_ns();
    for (long i = 0; i < worker->buffers; i++)
        run_buffer(&own, &random);
    worker->cpu_ns = thread_cpu_ns() - start_ns;

    vkDestroyFence(own.device, own.fence, NULL);
    vkDestroyCommandPool(own.device, own.pool, NULL);
    return NULL;
}

int main(int argc, char **argv)
{
    if (argc != 3)
        usage("N THREADS");
    long threads = parse_number(argv[2], 1);
    require(threads <= MOST_THREADS, "there are at most 64 threads");
    long buffers = parse_number(argv[1], 1) / threads / CALLS_PER_BUFFER + 1;

    shared = renderer_open(VK_EXT_DEBUG_UTILS_EXTENSION_NAME);
    begin_label =
        (PFN_vkCmdBeginDebugUtilsLabelEXT)vkGetInstanceProcAddr(shared.instance, "vkCmdBeginDebugUtilsLabelEXT");
    end_label = (PFN_vkCmdEndDebugUtilsLabelEXT)vkGetInstanceProcAddr(shared.instance, "vkCmdEndDebugUtilsLabelEXT");

    struct worker workers[MOST_THREADS];
    int64_t start_ns = wall_ns();
    for (long i = 0; i < threads; i++) {
        workers[i].buffers = buffers;
        require(pthread_create(&workers[i].thread, NULL, work, &workers[i]) == 0, "a thread starts");
    }
    struct times spent = {0};
    for (long i = 0; i < threads; i++) {
        pthread_join(workers[i].thread, NULL);
        spent.cpu_ns += workers[i].cpu_ns;
    }
    spent.wall_ns = wall_ns() - start_ns;

    print_cost(0, threads * buffers * CALLS_PER_BUFFER, spent);
    printf("\n");
    renderer_close(&shared);
    return 0;
}
