/* Named objects that end in several ways. With "leak", an image is kept in every frame and freed at exit.
 * Pipelines are built with a cache before submit 80 and, with "feedback", the program asks how that went. */
#include <vulkan/vulkan.h>

static VkResult create_named_pipeline(VkDevice, const VkGraphicsPipelineCreateInfo *, VkPipeline *);
#define vkCreateGraphicsPipelines(device, cache, count, info, allocator, pipeline) \
    create_named_pipeline(device, info, pipeline)
#include "vk_common.h"
#undef vkCreateGraphicsPipelines

enum { FRAMES = 120 };

static VkPipelineCache cache;
static bool asks_for_feedback;
static VkPipelineCreationFeedback feedback;

static void set_name(VkDevice device, VkObjectType type, void *handle, const char *name)
{
    const VkDebugUtilsObjectNameInfoEXT info = {
        .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT,
        .objectType = type,
        .objectHandle = (uint64_t)handle,
        .pObjectName = name,
    };
    PFN_vkVoidFunction function = vkGetDeviceProcAddr(device, "vkSetDebugUtilsObjectNameEXT");
    CHECK(((PFN_vkSetDebugUtilsObjectNameEXT)function)(device, &info));
}

static VkResult create_named_pipeline(VkDevice device, const VkGraphicsPipelineCreateInfo *wanted, VkPipeline *pipeline)
{
    VkPipelineCreationFeedback of_stages[2];
    const VkPipelineCreationFeedbackCreateInfo request = {
        VK_STRUCTURE_TYPE_PIPELINE_CREATION_FEEDBACK_CREATE_INFO, NULL, &feedback, 2, of_stages,
    };
    const void *chain = asks_for_feedback ? &request : NULL;
    VkGraphicsPipelineCreateInfo info = *wanted;
    info.pNext = chain;
    set_name(device, VK_OBJECT_TYPE_SHADER_MODULE, info.pStages[1].module, "water.frag");
    VkResult result = vkCreateGraphicsPipelines(device, cache, 1, &info, NULL, pipeline);
    require(info.pNext == chain && !request.pNext, "the create info is as it was");
    set_name(device, VK_OBJECT_TYPE_PIPELINE, *pipeline, "water");
    return result;
}

static void build_pipelines(struct renderer spare)
{
    for (int64_t end_ns = thread_cpu_ns() + 200 * NS_PER_MS; thread_cpu_ns() < end_ns;) {
        create_pipeline(&spare);
        vkDestroyPipeline(spare.device, spare.pipeline, NULL);
        vkDestroyPipelineLayout(spare.device, spare.layout, NULL);
    }
}

/* Two sets, which are never freed but end when their pool is reset. */
static void use_descriptor_pool(VkDevice device)
{
    const VkDescriptorSetLayoutBinding binding = {0, VK_DESCRIPTOR_TYPE_SAMPLER, 1, VK_SHADER_STAGE_ALL, NULL};
    const VkDescriptorSetLayoutCreateInfo layout_info = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = 1, .pBindings = &binding,
    };
    const VkDescriptorPoolCreateInfo pool_info = {
        VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, .maxSets = 2, .poolSizeCount = 1,
        .pPoolSizes = &(VkDescriptorPoolSize){VK_DESCRIPTOR_TYPE_SAMPLER, 2},
    };
    VkDescriptorSetLayout layouts[2];
    VkDescriptorPool pool;
    VkDescriptorSet sets[2];
    CHECK(vkCreateDescriptorSetLayout(device, &layout_info, NULL, &layouts[0]));
    layouts[1] = layouts[0];
    CHECK(vkCreateDescriptorPool(device, &pool_info, NULL, &pool));
    const VkDescriptorSetAllocateInfo request = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL, pool, 2, layouts};
    CHECK(vkAllocateDescriptorSets(device, &request, sets));
    CHECK(vkResetDescriptorPool(device, pool, 0));
    vkDestroyDescriptorPool(device, pool, NULL);
    vkDestroyDescriptorSetLayout(device, layouts[0], NULL);
}

int main(int argc, char **argv)
{
    bool leaks = argc > 1 && strcmp(argv[1], "leak") == 0;
    struct renderer r = renderer_open(VK_EXT_DEBUG_UTILS_EXTENSION_NAME);
    asks_for_feedback = argc > 1 && strcmp(argv[1], "feedback") == 0;
    const VkPipelineCacheCreateInfo empty = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO};
    CHECK(vkCreatePipelineCache(r.device, &empty, NULL, &cache));
    set_name(r.device, VK_OBJECT_TYPE_BUFFER, r.buffer, "readback");
    set_name(r.device, VK_OBJECT_TYPE_FRAMEBUFFER, r.framebuffer, "target");
    use_descriptor_pool(r.device);

    static struct renderer kept[FRAMES];
    VkCommandBuffer commands = new_commands(&r);
    for (int frame = 0; frame < FRAMES; frame++) {
        if (leaks) {
            kept[frame] = r;
            create_image(&kept[frame]);
            set_name(r.device, VK_OBJECT_TYPE_IMAGE, kept[frame].image, "decal");
        } else if (frame == 80) {
            build_pipelines(r);
        }
        set_name(r.device, VK_OBJECT_TYPE_COMMAND_BUFFER, commands, frame < 60 ? "early" : "late");
        begin_commands(commands);
        begin_pass(&r, commands);
        vkCmdEndRenderPass(commands);
        run_commands(&r, commands);
    }
    for (int frame = 0; leaks && frame < FRAMES; frame++) {
        vkDestroyImageView(r.device, kept[frame].view, NULL);
        vkDestroyImage(r.device, kept[frame].image, NULL);
        vkFreeMemory(r.device, kept[frame].image_memory, NULL);
    }
    vkDestroyPipelineCache(r.device, cache, NULL);
    renderer_close(&r);
    if (asks_for_feedback)
        printf("cache=%s\n", feedback.flags & VK_PIPELINE_CREATION_FEEDBACK_APPLICATION_PIPELINE_CACHE_HIT_BIT ? "hit" : "miss");
}
