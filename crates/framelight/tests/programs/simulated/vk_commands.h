/* The simulated Vulkan driver's memory, timestamp queries, command buffers and submits.
 *
 * A submit plays its commands at once, each at the time that it will have on the GPU. So a copy of query
 * results is in memory before its fence is signalled. */
#ifndef VK_COMMANDS_H
#define VK_COMMANDS_H

#include "vk_sync.h"

struct VkBuffer_T {
    VkDeviceSize size;
    uint8_t *bytes;
};

struct query {
    /* NEVER if it is reset, and 0 if it has never been. */
    int64_t written_ns;
    int64_t reset_ns;
};

struct VkQueryPool_T {
    uint32_t count;
    bool is_in_group;
    struct query queries[];
};

struct queries {
    VkQueryPool pool;
    uint32_t first;
    uint32_t count;
};

struct results {
    uint8_t *bytes;
    VkDeviceSize stride;
    VkQueryResultFlags flags;
};

enum command_kind {
    COMMAND_WORK,
    COMMAND_TIMESTAMP,
    COMMAND_RESET_QUERIES,
    COMMAND_COPY_RESULTS,
    COMMAND_SUSPEND,
    COMMAND_RESUME,
};

struct command {
    enum command_kind kind;
    int64_t gpu_ns;
    struct queries queries;
    struct results results;
};

struct VkCommandBuffer_T {
    VK_LOADER_DATA loader;
    VkCommandBuffer next_in_pool;
    VkCommandBuffer next_free;
    VkRenderingFlags rendering;
    struct command *commands;
    size_t count;
    size_t capacity;
};

struct VkCommandPool_T {
    VkCommandBuffer first;
    VkCommandBuffer first_free;
};

/* Memory. Its handle is its address. */

static VkResult allocate_memory(VkDevice device, const VkMemoryAllocateInfo *info,
                                const VkAllocationCallbacks *allocator, VkDeviceMemory *made)
{
    *made = allocate(info->allocationSize);
    simulated_kernel_objects++;
    return VK_SUCCESS;
}

static VkResult map_memory(VkDevice device, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size,
                           VkMemoryMapFlags flags, void **mapped)
{
    *mapped = (uint8_t *)memory + offset;
    return VK_SUCCESS;
}

static VkResult create_buffer(VkDevice device, const VkBufferCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkBuffer *made)
{
    VkBuffer buffer = allocate(sizeof *buffer);
    buffer->size = info->size;
    *made = buffer;
    return VK_SUCCESS;
}

static void get_buffer_memory_requirements(VkDevice device, VkBuffer buffer, VkMemoryRequirements *needs)
{
    *needs = (VkMemoryRequirements){.size = buffer->size, .alignment = 16, .memoryTypeBits = 1};
}

static VkResult bind_buffer_memory(VkDevice device, VkBuffer buffer, VkDeviceMemory memory,
                                   VkDeviceSize offset)
{
    buffer->bytes = (uint8_t *)memory + offset;
    return VK_SUCCESS;
}

/* Queries. */

static struct queries queries_of(VkQueryPool pool, uint32_t first, uint32_t count)
{
    require(first + count <= pool->count, "the queries are in their pool");
    return (struct queries){pool, first, count};
}

static void reset_queries(struct queries queries, int64_t time_ns)
{
    for (uint32_t i = 0; i < queries.count; i++)
        queries.pool->queries[queries.first + i] = (struct query){NEVER, time_ns};
}

static VkResult create_query_pool(VkDevice device, const VkQueryPoolCreateInfo *info,
                                  const VkAllocationCallbacks *allocator, VkQueryPool *made)
{
    require(info->queryType == VK_QUERY_TYPE_TIMESTAMP, "queries are timestamps");
    if (__atomic_fetch_add(&device->query_pools, 1, __ATOMIC_RELAXED) >= settings.most_query_pools)
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    VkQueryPool pool = allocate(sizeof *pool + info->queryCount * sizeof pool->queries[0]);
    simulated_kernel_objects++;
    pool->is_in_group = device->is_group;
    pool->count = info->queryCount;
    *made = pool;
    return VK_SUCCESS;
}

static void reset_query_pool(VkDevice device, VkQueryPool pool, uint32_t first, uint32_t count)
{
    lock_driver();
    reset_queries(queries_of(pool, first, count), wall_ns());
    unlock_driver();
}

/* When a read that starts at `time_ns` can go ahead. */
static int64_t time_of_read(struct queries queries, VkQueryResultFlags flags, int64_t time_ns)
{
    if (!(flags & VK_QUERY_RESULT_WAIT_BIT))
        return time_ns;
    for (uint32_t i = 0; i < queries.count; i++)
        time_ns = later(time_ns, queries.pool->queries[queries.first + i].written_ns);
    require(time_ns != NEVER, "nothing waits for a query that is never written, which hangs a real GPU");
    return time_ns;
}

/* Writes the results that there are at `time_ns`, and returns whether that was all of them. */
static bool write_results(struct queries queries, struct results results, int64_t time_ns)
{
    size_t width = results.flags & VK_QUERY_RESULT_64_BIT ? 8 : 4;
    bool has_all = true;
    for (uint32_t i = 0; i < queries.count; i++) {
        int64_t written_ns = queries.pool->queries[queries.first + i].written_ns;
        uint64_t is_available = written_ns <= time_ns;
        uint8_t *place = results.bytes + i * results.stride;
        if (is_available) {
            uint64_t ticks = gpu_ticks(written_ns);
            memcpy(place, &ticks, width);
        } else {
            has_all = false;
        }
        if (results.flags & VK_QUERY_RESULT_WITH_AVAILABILITY_BIT)
            memcpy(place + width, &is_available, width);
    }
    return has_all;
}

static VkResult get_query_pool_results(VkDevice device, VkQueryPool pool, uint32_t first, uint32_t count,
                                       size_t size, void *data, VkDeviceSize stride, VkQueryResultFlags flags)
{
    struct queries queries = queries_of(pool, first, count);
    lock_driver();
    int64_t time_ns = time_of_read(queries, flags, wall_ns());
    bool has_all = write_results(queries, (struct results){data, stride, flags}, time_ns);
    unlock_driver();
    wait_until(time_ns);
    return has_all ? VK_SUCCESS : VK_NOT_READY;
}

static VkResult get_calibrated_timestamps(VkDevice device, uint32_t count,
                                          const VkCalibratedTimestampInfoEXT *infos, uint64_t *values,
                                          uint64_t *deviation_ns)
{
    int64_t now_ns = wall_ns();
    for (uint32_t i = 0; i < count; i++)
        values[i] = infos[i].timeDomain == VK_TIME_DOMAIN_DEVICE_EXT ? gpu_ticks(now_ns) : (uint64_t)now_ns;
    *deviation_ns = NS_PER_TICK;
    return VK_SUCCESS;
}

/* Command buffers. */

static VkResult create_command_pool(VkDevice device, const VkCommandPoolCreateInfo *info,
                                    const VkAllocationCallbacks *allocator, VkCommandPool *made)
{
    *made = allocate(sizeof **made);
    simulated_kernel_objects++;
    return VK_SUCCESS;
}

/* A buffer lasts as long as its pool, and one that the program frees is used again. */
static void destroy_command_pool(VkDevice device, VkCommandPool pool, const VkAllocationCallbacks *allocator)
{
    while (pool && pool->first) {
        VkCommandBuffer buffer = pool->first;
        pool->first = buffer->next_in_pool;
        free(buffer->commands);
        free(buffer);
    }
    free(pool);
}

static VkResult allocate_command_buffers(VkDevice device, const VkCommandBufferAllocateInfo *info,
                                         VkCommandBuffer *made)
{
    VkCommandPool pool = info->commandPool;
    for (uint32_t i = 0; i < info->commandBufferCount; i++) {
        VkCommandBuffer buffer = pool->first_free;
        if (buffer) {
            pool->first_free = buffer->next_free;
        } else {
            buffer = allocate(sizeof *buffer);
            buffer->next_in_pool = pool->first;
            pool->first = buffer;
        }
        set_loader_magic_value(buffer);
        made[i] = buffer;
    }
    return VK_SUCCESS;
}

static void free_command_buffers(VkDevice device, VkCommandPool pool, uint32_t count,
                                 const VkCommandBuffer *buffers)
{
    for (uint32_t i = 0; i < count; i++) {
        buffers[i]->next_free = pool->first_free;
        pool->first_free = buffers[i];
    }
}

static VkResult begin_command_buffer(VkCommandBuffer buffer, const VkCommandBufferBeginInfo *info)
{
    buffer->count = 0;
    return VK_SUCCESS;
}

static void record(VkCommandBuffer buffer, struct command command)
{
    if (buffer->count == buffer->capacity) {
        buffer->capacity = 2 * buffer->capacity + 16;
        buffer->commands = reallocarray(buffer->commands, buffer->capacity, sizeof command);
        require(buffer->commands != NULL, "memory is available");
    }
    buffer->commands[buffer->count] = command;
    buffer->count++;
}

static void cmd_dispatch(VkCommandBuffer buffer, uint32_t x, uint32_t y, uint32_t z)
{
    record(buffer, (struct command){.kind = COMMAND_WORK, .gpu_ns = (int64_t)x * y * z * NS_PER_WORKGROUP});
}

static void cmd_draw(VkCommandBuffer buffer, uint32_t vertices, uint32_t instances, uint32_t first_vertex,
                     uint32_t first_instance)
{
    int64_t gpu_ns = (int64_t)vertices * instances * NS_PER_VERTEX;
    record(buffer, (struct command){.kind = COMMAND_WORK, .gpu_ns = gpu_ns});
}

/* A command that no registry has. It has arguments in every kind of register, and on the stack. */
static void cmd_draw_unheard_of(VkCommandBuffer buffer, uint32_t a, uint32_t b, float c, uint32_t d, uint32_t e,
                                uint32_t f, uint64_t g, uint32_t vertices)
{
    require(a == 1 && b == 2 && c == 3 && d == 4 && e == 5 && f == 6 && g == 7, "the arguments arrive");
    cmd_draw(buffer, vertices, 1, 0, 0);
}

static void cmd_begin_rendering(VkCommandBuffer buffer, const VkRenderingInfo *info)
{
    buffer->rendering = info->flags;
    if (info->flags & VK_RENDERING_RESUMING_BIT)
        record(buffer, (struct command){.kind = COMMAND_RESUME});
}

static void cmd_end_rendering(VkCommandBuffer buffer)
{
    if (buffer->rendering & VK_RENDERING_SUSPENDING_BIT)
        record(buffer, (struct command){.kind = COMMAND_SUSPEND});
}

static void cmd_execute_commands(VkCommandBuffer buffer, uint32_t count, const VkCommandBuffer *secondaries)
{
    for (uint32_t i = 0; i < count; i++) {
        for (size_t place = 0; place < secondaries[i]->count; place++)
            record(buffer, secondaries[i]->commands[place]);
    }
}

/* It takes time, but moves no bytes. */
static void cmd_copy_buffer(VkCommandBuffer buffer, VkBuffer from, VkBuffer to, uint32_t count,
                            const VkBufferCopy *regions)
{
    for (uint32_t i = 0; i < count; i++) {
        int64_t gpu_ns = regions[i].size / UPLOAD_BYTES_PER_NS;
        record(buffer, (struct command){.kind = COMMAND_WORK, .gpu_ns = gpu_ns});
    }
}

static void cmd_write_timestamp(VkCommandBuffer buffer, VkPipelineStageFlagBits stage, VkQueryPool pool,
                                uint32_t query)
{
    record(buffer, (struct command){.kind = COMMAND_TIMESTAMP, .queries = queries_of(pool, query, 1)});
}

static void cmd_reset_query_pool(VkCommandBuffer buffer, VkQueryPool pool, uint32_t first, uint32_t count)
{
    struct queries queries = queries_of(pool, first, count);
    record(buffer, (struct command){.kind = COMMAND_RESET_QUERIES, .queries = queries});
}

static void cmd_copy_query_pool_results(VkCommandBuffer buffer, VkQueryPool pool, uint32_t first,
                                        uint32_t count, VkBuffer to, VkDeviceSize offset, VkDeviceSize stride,
                                        VkQueryResultFlags flags)
{
    const struct command copy = {
        .kind = COMMAND_COPY_RESULTS,
        .queries = queries_of(pool, first, count),
        .results = {to->bytes + offset, stride, flags},
    };
    record(buffer, copy);
}

/* Submits. */

/* Returns when a command that starts at `time_ns` ends. */
static int64_t play_command(VkQueue queue, const struct command *command, int64_t time_ns)
{
    require(queue->is_suspended == (command->kind == COMMAND_RESUME),
            "nothing comes between a suspended render pass and the one that resumes it");
    switch (command->kind) {
    case COMMAND_WORK:
        time_ns += command->gpu_ns;
        break;
    case COMMAND_TIMESTAMP: {
        struct query *query = &command->queries.pool->queries[command->queries.first];
        require(query->written_ns == NEVER && query->reset_ns <= time_ns, "a query is reset before it is written");
        require(!command->queries.pool->is_in_group, "only one GPU of a group writes a query");
        if (!settings.loses_timestamps)
            query->written_ns = time_ns;
        break;
    }
    case COMMAND_RESET_QUERIES:
        reset_queries(command->queries, time_ns);
        break;
    case COMMAND_COPY_RESULTS:
        time_ns = time_of_read(command->queries, command->results.flags, time_ns);
        write_results(command->queries, command->results, time_ns);
        break;
    case COMMAND_SUSPEND:
    case COMMAND_RESUME:
        queue->is_suspended = command->kind == COMMAND_SUSPEND;
        break;
    }
    return time_ns;
}

/* The kernel holds a whole batch back until its semaphores are signalled, whatever stages they name. */
static void play_batch(VkQueue queue, const VkSubmitInfo *batch)
{
    const VkTimelineSemaphoreSubmitInfo *values =
        find_in_chain(batch->pNext, VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO);
    int64_t ready_ns = 0;
    for (uint32_t i = 0; i < batch->waitSemaphoreCount; i++) {
        VkSemaphore semaphore = batch->pWaitSemaphores[i];
        uint64_t value = semaphore->is_timeline ? values->pWaitSemaphoreValues[i] : 0;
        ready_ns = later(ready_ns, wait_on_queue(semaphore, value));
    }

    int64_t time_ns = queue_start_ns(&queue->gpu, ready_ns);
    for (uint32_t i = 0; i < batch->commandBufferCount; i++) {
        VkCommandBuffer buffer = batch->pCommandBuffers[i];
        for (size_t place = 0; place < buffer->count; place++)
            time_ns = play_command(queue, &buffer->commands[place], time_ns);
    }
    queue->gpu.idle_ns = time_ns;

    for (uint32_t i = 0; i < batch->signalSemaphoreCount; i++) {
        VkSemaphore semaphore = batch->pSignalSemaphores[i];
        uint64_t value = semaphore->is_timeline ? values->pSignalSemaphoreValues[i] : 0;
        signal_semaphore_at(semaphore, value, time_ns);
    }
}

static VkResult queue_submit(VkQueue queue, uint32_t count, const VkSubmitInfo *batches, VkFence fence)
{
    if (settings.submit_ns > 0)
        block_until(wall_ns() + settings.submit_ns);
    lock_driver();
    for (uint32_t i = 0; i < count; i++)
        play_batch(queue, &batches[i]);
    signal_fence_at(fence, queue->gpu.idle_ns);
    unlock_driver();
    return VK_SUCCESS;
}

#endif
