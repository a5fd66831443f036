/*
 * Passes structures whose ignored pointers lead to a page that was readable and now is not, and others that are
 * large, chained, or filled by the driver.
 */
#include "vk_common.h"

#include <sys/mman.h>

enum { PAGE_BYTES = 4096, MANY_REGIONS = 6000, TOO_MANY_REGIONS = 20000 };

static struct renderer r;

/* The probe reads the page once, and so believes it to be readable. */
static void *dangling_pointer(void)
{
    VkFenceCreateInfo *page = mmap(NULL, PAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    page->sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO;
    VkFence fence;
    CHECK(vkCreateFence(r.device, page, NULL, &fence));
    mprotect(page, PAGE_BYTES, PROT_NONE);
    return page;
}

static void write_descriptor(void *wild)
{
    const VkDescriptorSetLayoutBinding binding = {0, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_ALL, wild};
    const VkDescriptorSetLayoutCreateInfo layout_info = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .bindingCount = 1,
        .pBindings = &binding,
    };
    VkDescriptorSetLayout layout;
    CHECK(vkCreateDescriptorSetLayout(r.device, &layout_info, NULL, &layout));
    const VkDescriptorPoolCreateInfo pool_info = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
        .maxSets = 1,
        .poolSizeCount = 1,
        .pPoolSizes = &(VkDescriptorPoolSize){VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1},
    };
    VkDescriptorSetAllocateInfo request = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
        .descriptorSetCount = 1,
        .pSetLayouts = &layout,
    };
    CHECK(vkCreateDescriptorPool(r.device, &pool_info, NULL, &request.descriptorPool));
    VkWriteDescriptorSet write = {
        .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
        .descriptorCount = 1,
        .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
        .pImageInfo = wild,
        .pBufferInfo = &(VkDescriptorBufferInfo){r.buffer, 0, 1234},
        .pTexelBufferView = wild,
    };
    CHECK(vkAllocateDescriptorSets(r.device, &request, &write.dstSet));
    vkUpdateDescriptorSets(r.device, 1, &write, 0, NULL);
}

static void make_buffer(void *wild)
{
    const VkBaseInStructure unknown = {.sType = 1234567};
    const VkExternalMemoryBufferCreateInfo external = {
        .sType = VK_STRUCTURE_TYPE_EXTERNAL_MEMORY_BUFFER_CREATE_INFO,
        .pNext = &unknown,
    };
    const VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .pNext = &external,
        .size = 4321,
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_VERTEX_BUFFER_BIT,
        .queueFamilyIndexCount = 2,
        .pQueueFamilyIndices = wild,
    };
    VkBuffer buffer;
    CHECK(vkCreateBuffer(r.device, &info, NULL, &buffer));
}

/* Its subpass has no depth attachment, and it has no tessellation. */
static void make_pipeline(void *wild)
{
    const VkPipelineShaderStageCreateInfo stages[] = {
        new_stage(&r, VK_SHADER_STAGE_VERTEX_BIT, quad_vert, sizeof quad_vert),
        new_stage(&r, VK_SHADER_STAGE_FRAGMENT_BIT, looping_frag, sizeof looping_frag),
    };
    VkPipelineCreationFeedback feedback = {0};
    const VkPipelineCreationFeedbackCreateInfo ask_for_feedback = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_CREATION_FEEDBACK_CREATE_INFO,
        .pPipelineCreationFeedback = &feedback,
    };
    const VkGraphicsPipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_CREATE_INFO,
        .pNext = &ask_for_feedback,
        .stageCount = COUNT_OF(stages),
        .pStages = stages,
        .pVertexInputState = &(VkPipelineVertexInputStateCreateInfo){
            .sType = VK_STRUCTURE_TYPE_PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO,
        },
        .pInputAssemblyState = &(VkPipelineInputAssemblyStateCreateInfo){
            .sType = VK_STRUCTURE_TYPE_PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO,
            .topology = VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST,
        },
        .pTessellationState = wild,
        .pViewportState = &(VkPipelineViewportStateCreateInfo){
            .sType = VK_STRUCTURE_TYPE_PIPELINE_VIEWPORT_STATE_CREATE_INFO,
            .viewportCount = 1,
            .pViewports = wild,
            .scissorCount = 1,
            .pScissors = &(VkRect2D){.extent = {77, 88}},
        },
        .pRasterizationState = &(VkPipelineRasterizationStateCreateInfo){
            .sType = VK_STRUCTURE_TYPE_PIPELINE_RASTERIZATION_STATE_CREATE_INFO,
            .lineWidth = 1,
        },
        .pMultisampleState = &(VkPipelineMultisampleStateCreateInfo){
            .sType = VK_STRUCTURE_TYPE_PIPELINE_MULTISAMPLE_STATE_CREATE_INFO,
            .rasterizationSamples = VK_SAMPLE_COUNT_1_BIT,
        },
        .pDepthStencilState = wild,
        .pColorBlendState = &(VkPipelineColorBlendStateCreateInfo){
            .sType = VK_STRUCTURE_TYPE_PIPELINE_COLOR_BLEND_STATE_CREATE_INFO,
            .attachmentCount = 1,
            .pAttachments = &(VkPipelineColorBlendAttachmentState){.colorWriteMask = VK_COLOR_COMPONENT_G_BIT},
        },
        .pDynamicState = &(VkPipelineDynamicStateCreateInfo){
            .sType = VK_STRUCTURE_TYPE_PIPELINE_DYNAMIC_STATE_CREATE_INFO,
            .dynamicStateCount = 1,
            .pDynamicStates = &(VkDynamicState){VK_DYNAMIC_STATE_VIEWPORT},
        },
        .layout = r.layout,
        .renderPass = r.pass,
    };
    VkPipeline pipeline;
    CHECK(vkCreateGraphicsPipelines(r.device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
    printf("feedback_ns=%llu\n", (unsigned long long)feedback.duration);
}

static void record_commands(void *wild)
{
    static VkBufferCopy regions[TOO_MANY_REGIONS];
    for (int i = 0; i < TOO_MANY_REGIONS; i++)
        regions[i] = (VkBufferCopy){.srcOffset = i, .dstOffset = TOO_MANY_REGIONS + i, .size = 1};
    VkCommandBuffer commands = new_commands(&r);
    const VkCommandBufferBeginInfo begin = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
        .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
        .pInheritanceInfo = wild,
    };
    CHECK(vkBeginCommandBuffer(commands, &begin));
    push_shading(&r, commands, (struct shading){258, 1.0f});
    vkCmdCopyBuffer(commands, r.buffer, r.buffer, MANY_REGIONS, regions);
    vkCmdCopyBuffer(commands, r.buffer, r.buffer, TOO_MANY_REGIONS, regions);
    CHECK(vkEndCommandBuffer(commands));

    const VkCommandBufferAllocateInfo request = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = r.pool,
        .level = VK_COMMAND_BUFFER_LEVEL_SECONDARY,
        .commandBufferCount = 1,
    };
    CHECK(vkAllocateCommandBuffers(r.device, &request, &commands));
    const VkCommandBufferBeginInfo begin_secondary = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
        .pInheritanceInfo = &(VkCommandBufferInheritanceInfo){
            .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO,
            .subpass = 9,
        },
    };
    CHECK(vkBeginCommandBuffer(commands, &begin_secondary));
}

int main(void)
{
    r = renderer_open(NULL);
    void *wild = dangling_pointer();
    printf("wild=%p shader_bytes=%zu\n", wild, sizeof looping_frag);
    make_buffer(wild);
    write_descriptor(wild);
    make_pipeline(wild);
    record_commands(wild);
}
