/* Each frame does what makes Vulkan hard to replay, and what it reads back depends on all of it and on every frame
 * before: it writes coherent memory by read(), keeps device addresses in memory and in push constants, updates by
 * a template, lets two buffers share memory, records a secondary buffer on another thread, and has that thread
 * wait for a timeline value before the submit that signals it.
 *
 * usage: vk_engine_habits FRAMES [early]
 * With `early`, each submit also waits for a value that the host signals later, once it has written more. */
#include "vk_common.h"

#include "follow_comp.h"

#include <pthread.h>
#include <unistd.h>

enum { NUMBERS = 64, BYTES = NUMBERS * 4, SLOT_BYTES = 65536, SLOTS = 5 };

static struct renderer r;
static VkDeviceMemory memory;
static char *mapped;
static VkSemaphore done, ready;
static VkCommandBuffer secondary;
static VkPipeline pipeline;
static VkPipelineLayout layout;
static VkDescriptorSet set;
static VkDeviceAddress second_address;
static uint64_t frame;

static void open_device(void)
{
    const VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2};
    CHECK(vkCreateInstance(&(VkInstanceCreateInfo){VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application}, NULL, &r.instance));
    require(vkEnumeratePhysicalDevices(r.instance, &(uint32_t){1}, &r.physical) >= 0, "there is a Vulkan device");
    VkPhysicalDeviceVulkan12Features features = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .timelineSemaphore = true, .bufferDeviceAddress = true};
    const VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &(float){1}};
    CHECK(vkCreateDevice(r.physical, &(VkDeviceCreateInfo){VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features, 0, 1, &queue}, NULL, &r.device));
    vkGetDeviceQueue(r.device, 0, 0, &r.queue);
    const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, NULL, VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT};
    CHECK(vkCreateCommandPool(r.device, &pool, NULL, &r.pool));

    const VkSemaphoreTypeCreateInfo timeline = {VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO, NULL, VK_SEMAPHORE_TYPE_TIMELINE};
    CHECK(vkCreateSemaphore(r.device, &(VkSemaphoreCreateInfo){VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &timeline}, NULL, &done));
    CHECK(vkCreateSemaphore(r.device, &(VkSemaphoreCreateInfo){VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, &timeline}, NULL, &ready));

    const VkMemoryAllocateFlagsInfo flags = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO, .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    /* lavapipe's first type of memory can do everything. */
    CHECK(vkAllocateMemory(r.device, &(VkMemoryAllocateInfo){VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, SLOTS * SLOT_BYTES}, NULL, &memory));
    CHECK(vkMapMemory(r.device, memory, 0, VK_WHOLE_SIZE, 0, (void **)&mapped));
    memset(mapped, 0, SLOTS * SLOT_BYTES);
}

static VkBuffer new_buffer(size_t offset, VkBufferUsageFlags usage)
{
    VkBuffer buffer;
    CHECK(vkCreateBuffer(r.device, &(VkBufferCreateInfo){VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = BYTES, .usage = usage}, NULL, &buffer));
    vkGetBufferMemoryRequirements(r.device, buffer, &(VkMemoryRequirements){0});
    CHECK(vkBindBufferMemory(r.device, buffer, memory, offset));
    return buffer;
}

static VkDeviceAddress address_of(VkBuffer buffer)
{
    return vkGetBufferDeviceAddress(r.device, &(VkBufferDeviceAddressInfo){VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, NULL, buffer});
}

static void create_compute(VkBuffer table, VkBuffer sums)
{
    const VkDescriptorType storage = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER;
    const VkDescriptorSetLayoutBinding bindings[] = {{0, storage, 1, VK_SHADER_STAGE_COMPUTE_BIT}, {1, storage, 1, VK_SHADER_STAGE_COMPUTE_BIT}};
    VkDescriptorSetLayout set_layout;
    CHECK(vkCreateDescriptorSetLayout(r.device, &(VkDescriptorSetLayoutCreateInfo){VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, NULL, 0, 2, bindings}, NULL, &set_layout));
    const VkPushConstantRange pushed = {VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof second_address};
    CHECK(vkCreatePipelineLayout(r.device, &(VkPipelineLayoutCreateInfo){VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, NULL, 0, 1, &set_layout, 1, &pushed}, NULL, &layout));
    const VkComputePipelineCreateInfo info = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = new_stage(&r, VK_SHADER_STAGE_COMPUTE_BIT, follow_comp, sizeof follow_comp),
        .layout = layout,
    };
    CHECK(vkCreateComputePipelines(r.device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
    vkDestroyShaderModule(r.device, info.stage.module, NULL);

    VkDescriptorPool pool;
    CHECK(vkCreateDescriptorPool(r.device, &(VkDescriptorPoolCreateInfo){VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, NULL, 0, 1, 1, &(VkDescriptorPoolSize){storage, 2}}, NULL, &pool));
    CHECK(vkAllocateDescriptorSets(r.device, &(VkDescriptorSetAllocateInfo){VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL, pool, 1, &set_layout}, &set));
    const struct { uint64_t rubbish; VkDescriptorBufferInfo info; } data[] = {{1, {table, 0, BYTES}}, {2, {sums, 0, BYTES}}};
    const VkDescriptorUpdateTemplateEntry entry = {0, 0, 2, storage, sizeof(uint64_t), sizeof data[0]};
    VkDescriptorUpdateTemplate template;
    CHECK(vkCreateDescriptorUpdateTemplate(r.device, &(VkDescriptorUpdateTemplateCreateInfo){VK_STRUCTURE_TYPE_DESCRIPTOR_UPDATE_TEMPLATE_CREATE_INFO, NULL, 0, 1, &entry, 0, set_layout}, NULL, &template));
    vkUpdateDescriptorSetWithTemplate(r.device, set, template, data);
}

static void *record_secondary(void *unused)
{
    const VkCommandBufferInheritanceInfo inherited = {VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO};
    CHECK(vkBeginCommandBuffer(secondary, &(VkCommandBufferBeginInfo){VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, NULL, 0, &inherited}));
    vkCmdBindPipeline(secondary, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    vkCmdBindDescriptorSets(secondary, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0, NULL);
    vkCmdPushConstants(secondary, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof second_address, &second_address);
    vkCmdDispatch(secondary, NUMBERS, 1, 1);
    wait_for_writes(secondary, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT);
    vkCmdDispatch(secondary, NUMBERS, 1, 1);
    CHECK(vkEndCommandBuffer(secondary));
    return unused;
}

static void *await_frame(void *unused)
{
    CHECK(vkWaitSemaphores(r.device, &(VkSemaphoreWaitInfo){VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO, NULL, 0, 1, &done, &frame}, UINT64_MAX));
    return unused;
}

/* The kernel makes the write, which a fault handler would turn into an error. */
static void write_by_kernel(char *place, uint32_t number)
{
    int ends[2];
    require(pipe(ends) == 0 && write(ends[1], &number, sizeof number) == sizeof number, "a pipe takes a number");
    require(read(ends[0], place, sizeof number) == sizeof number, "read() can write to mapped memory");
    close(ends[0]);
    close(ends[1]);
}

int main(int argc, char **argv)
{
    require(argc > 1, "the number of frames is given");
    const bool is_early = argc > 2;
    open_device();
    const VkBufferUsageFlags addressed = VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT;
    /* No device aligns more finely than the first of these is. */
    const size_t first_offset = 256;
    VkBuffer first = new_buffer(first_offset, addressed);
    VkBuffer second = new_buffer(SLOT_BYTES, addressed);
    VkBuffer table = new_buffer(2 * SLOT_BYTES, VK_BUFFER_USAGE_STORAGE_BUFFER_BIT);
    VkBuffer sums = new_buffer(3 * SLOT_BYTES, VK_BUFFER_USAGE_STORAGE_BUFFER_BIT);
    VkBuffer same_as_sums = new_buffer(3 * SLOT_BYTES, VK_BUFFER_USAGE_TRANSFER_SRC_BIT);
    VkBuffer results = new_buffer(4 * SLOT_BYTES, VK_BUFFER_USAGE_TRANSFER_DST_BIT);
    *(VkDeviceAddress *)(mapped + 2 * SLOT_BYTES) = address_of(first);
    second_address = address_of(second);
    create_compute(table, sums);
    VkCommandBuffer primary = new_commands(&r);
    CHECK(vkAllocateCommandBuffers(r.device, &(VkCommandBufferAllocateInfo){VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL, r.pool, VK_COMMAND_BUFFER_LEVEL_SECONDARY, 1}, &secondary));

    for (frame = 1; frame <= strtoull(argv[1], NULL, 10); frame++) {
        pthread_t worker;
        pthread_create(&worker, NULL, record_secondary, NULL);
        pthread_join(worker, NULL);
        pthread_create(&worker, NULL, await_frame, NULL);
        write_by_kernel(mapped + first_offset + frame % NUMBERS * 4, frame);
        begin_commands(primary);
        wait_for_writes(primary, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT);
        vkCmdExecuteCommands(primary, 1, &secondary);
        wait_for_writes(primary, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_READ_BIT);
        vkCmdCopyBuffer(primary, same_as_sums, results, 1, &(VkBufferCopy){0, 0, BYTES});
        wait_for_writes(primary, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
        CHECK(vkEndCommandBuffer(primary));

        uint32_t *const late = (uint32_t *)(mapped + SLOT_BYTES);
        if (!is_early)
            late[0] = 1000 * frame;
        const VkTimelineSemaphoreSubmitInfo values = {VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO, NULL, is_early, &frame, 1, &frame};
        const VkPipelineStageFlags stage = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
        CHECK(vkQueueSubmit(r.queue, 1, &(VkSubmitInfo){VK_STRUCTURE_TYPE_SUBMIT_INFO, &values, is_early, &ready, &stage, 1, &primary, 1, &done}, VK_NULL_HANDLE));
        if (is_early) {
            late[0] = 1000 * frame;
            CHECK(vkSignalSemaphore(r.device, &(VkSemaphoreSignalInfo){VK_STRUCTURE_TYPE_SEMAPHORE_SIGNAL_INFO, NULL, ready, frame}));
        }
        pthread_join(worker, NULL);
    }

    /* A last copy, which waits for nothing that is yet to come. */
    begin_commands(primary);
    wait_for_writes(primary, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_READ_BIT | VK_ACCESS_TRANSFER_WRITE_BIT);
    vkCmdCopyBuffer(primary, same_as_sums, results, 1, &(VkBufferCopy){0, 0, BYTES});
    wait_for_writes(primary, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    CHECK(vkEndCommandBuffer(primary));
    submit(&r, &primary, 1);
    CHECK(vkQueueWaitIdle(r.queue));
    printf("checksum=%016" PRIx64 "\n", checksum_of(mapped + 4 * SLOT_BYTES, BYTES));
}
