/* Usage: vulkan SAMPLES. It draws the scene with commands that are recorded once, the fates in a secondary buffer. */
#include "scene.h"
#include "vk_common.h"

#include "tinted_frag.h"
#include "tinted_vert.h"

#include <stddef.h>

#define INFO(kind, ...) {.sType = VK_STRUCTURE_TYPE_##kind, __VA_ARGS__}

static const VkFormat DEPTH_FORMAT = VK_FORMAT_D32_SFLOAT_S8_UINT;
static const VkImageLayout GENERAL = VK_IMAGE_LAYOUT_GENERAL;
static const VkRect2D EVERYTHING = {.extent = {SIZE, SIZE}};

struct target {
    VkImage image;
    VkImageView view;
};

struct pass {
    VkRenderPassBeginInfo begin;
    VkSampleCountFlagBits samples;
};

static struct target new_target(const struct renderer *r, VkFormat format, VkSampleCountFlagBits samples)
{
    const int is_colour = format == FORMAT;
    const VkImageCreateInfo image = INFO(IMAGE_CREATE_INFO, .imageType = VK_IMAGE_TYPE_2D, .format = format,
        .extent = {SIZE, SIZE, 1}, .mipLevels = 1, .arrayLayers = 1, .samples = samples,
        .usage = VK_IMAGE_USAGE_TRANSFER_SRC_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT |
                 (is_colour ? VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT : VK_IMAGE_USAGE_DEPTH_STENCIL_ATTACHMENT_BIT));
    struct target target;
    VkMemoryRequirements needs;
    CHECK(vkCreateImage(r->device, &image, NULL, &target.image));
    vkGetImageMemoryRequirements(r->device, target.image, &needs);
    CHECK(vkBindImageMemory(r->device, target.image, new_memory(r, needs, 0), 0));
    const VkImageAspectFlags aspects = is_colour ? VK_IMAGE_ASPECT_COLOR_BIT : VK_IMAGE_ASPECT_DEPTH_BIT | VK_IMAGE_ASPECT_STENCIL_BIT;
    const VkImageViewCreateInfo view = INFO(IMAGE_VIEW_CREATE_INFO, .image = target.image,
        .viewType = VK_IMAGE_VIEW_TYPE_2D, .format = format, .subresourceRange = {aspects, 0, 1, 0, 1});
    CHECK(vkCreateImageView(r->device, &view, NULL, &target.view));
    return target;
}

/* With several samples, `result` is what they are resolved to. */
static struct pass new_pass(const struct renderer *r, struct target result, VkSampleCountFlagBits samples, VkAttachmentLoadOp load)
{
    const VkImageView views[] = {samples > 1 ? new_target(r, FORMAT, samples).view : result.view,
                                 new_target(r, DEPTH_FORMAT, samples).view, result.view};
    const VkAttachmentDescription attachments[] = {
        {.format = FORMAT, .samples = samples, .loadOp = load, .finalLayout = GENERAL,
         .initialLayout = load == VK_ATTACHMENT_LOAD_OP_LOAD ? GENERAL : VK_IMAGE_LAYOUT_UNDEFINED},
        {.format = DEPTH_FORMAT, .samples = samples, .loadOp = VK_ATTACHMENT_LOAD_OP_CLEAR,
         .stencilLoadOp = VK_ATTACHMENT_LOAD_OP_CLEAR, .finalLayout = GENERAL},
        {.format = FORMAT, .samples = 1, .loadOp = VK_ATTACHMENT_LOAD_OP_DONT_CARE, .finalLayout = GENERAL},
    };
    const VkAttachmentReference references[] = {{0, GENERAL}, {1, GENERAL}, {2, GENERAL}};
    const VkSubpassDescription subpass = {.colorAttachmentCount = 1, .pColorAttachments = &references[0],
        .pDepthStencilAttachment = &references[1], .pResolveAttachments = samples > 1 ? &references[2] : NULL};
    const VkRenderPassCreateInfo info = INFO(RENDER_PASS_CREATE_INFO, .attachmentCount = samples > 1 ? 3 : 2,
        .pAttachments = attachments, .subpassCount = 1, .pSubpasses = &subpass);
    static VkClearValue clears[2] = {[1].depthStencil = {1, 0}};
    memcpy(clears[0].color.float32, CLEAR_COLOUR, sizeof CLEAR_COLOUR);
    struct pass pass = {INFO(RENDER_PASS_BEGIN_INFO, .renderArea = EVERYTHING, .clearValueCount = 2, .pClearValues = clears), samples};
    CHECK(vkCreateRenderPass(r->device, &info, NULL, &pass.begin.renderPass));
    const VkFramebufferCreateInfo framebuffer = INFO(FRAMEBUFFER_CREATE_INFO, .renderPass = pass.begin.renderPass,
        .attachmentCount = info.attachmentCount, .pAttachments = views, .width = SIZE, .height = SIZE, .layers = 1);
    CHECK(vkCreateFramebuffer(r->device, &framebuffer, NULL, &pass.begin.framebuffer));
    return pass;
}

/* Only the draws that are to be scissored have a dynamic scissor. The modules are gone once it has been made. */
static void bind_new_pipeline(const struct renderer *r, VkCommandBuffer commands, const struct pass *pass, enum fate fate)
{
    const VkPipelineShaderStageCreateInfo stages[] = {
        new_stage(r, VK_SHADER_STAGE_VERTEX_BIT, tinted_vert, sizeof tinted_vert),
        new_stage(r, VK_SHADER_STAGE_FRAGMENT_BIT, tinted_frag, sizeof tinted_frag),
    };
    const VkVertexInputBindingDescription bindings[] = {
        {0, 8, VK_VERTEX_INPUT_RATE_VERTEX}, {1, 4, VK_VERTEX_INPUT_RATE_INSTANCE}};
    const VkVertexInputAttributeDescription attributes[] = {
        {0, 0, VK_FORMAT_R32G32_SFLOAT, 0}, {1, 1, VK_FORMAT_R8G8B8A8_UNORM, 0}, {2, 1, VK_FORMAT_R32_SFLOAT, sizeof VERTICES.tints}};
    const VkPipelineVertexInputStateCreateInfo input = INFO(PIPELINE_VERTEX_INPUT_STATE_CREATE_INFO,
        .vertexBindingDescriptionCount = 2, .pVertexBindingDescriptions = bindings,
        .vertexAttributeDescriptionCount = 3, .pVertexAttributeDescriptions = attributes);
    const VkPipelineInputAssemblyStateCreateInfo assembly = INFO(PIPELINE_INPUT_ASSEMBLY_STATE_CREATE_INFO,
        .topology = VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST);
    const VkPipelineViewportStateCreateInfo viewport = INFO(PIPELINE_VIEWPORT_STATE_CREATE_INFO, .viewportCount = 1,
        .pViewports = &(VkViewport){0, SIZE, SIZE, -SIZE, 0, 1}, .scissorCount = 1, .pScissors = &EVERYTHING);
    const VkPipelineRasterizationStateCreateInfo rasterization = INFO(PIPELINE_RASTERIZATION_STATE_CREATE_INFO,
        .cullMode = fate == CULLED ? VK_CULL_MODE_FRONT_BIT : VK_CULL_MODE_NONE, .lineWidth = 1);
    const VkPipelineMultisampleStateCreateInfo multisample = INFO(PIPELINE_MULTISAMPLE_STATE_CREATE_INFO,
        .rasterizationSamples = pass->samples);
    const VkStencilOpState needs_one = {.compareOp = VK_COMPARE_OP_EQUAL, .compareMask = 255, .reference = 1};
    const VkPipelineDepthStencilStateCreateInfo tests = INFO(PIPELINE_DEPTH_STENCIL_STATE_CREATE_INFO,
        .depthTestEnable = fate != FATES, .depthWriteEnable = VK_TRUE, .depthCompareOp = VK_COMPARE_OP_LESS,
        .stencilTestEnable = fate == STENCIL, .front = needs_one, .back = needs_one);
    const VkPipelineColorBlendStateCreateInfo blend = INFO(PIPELINE_COLOR_BLEND_STATE_CREATE_INFO, .attachmentCount = 1,
        .pAttachments = &(VkPipelineColorBlendAttachmentState){.colorWriteMask = 15});
    const VkPipelineDynamicStateCreateInfo dynamic = INFO(PIPELINE_DYNAMIC_STATE_CREATE_INFO,
        .dynamicStateCount = fate == SCISSOR, .pDynamicStates = &(VkDynamicState){VK_DYNAMIC_STATE_SCISSOR});
    const VkGraphicsPipelineCreateInfo info = INFO(GRAPHICS_PIPELINE_CREATE_INFO, .stageCount = 2, .pStages = stages,
        .pVertexInputState = &input, .pInputAssemblyState = &assembly, .pViewportState = &viewport,
        .pRasterizationState = &rasterization, .pMultisampleState = &multisample, .pDepthStencilState = &tests,
        .pColorBlendState = &blend, .pDynamicState = &dynamic, .layout = r->layout, .renderPass = pass->begin.renderPass);
    VkPipeline pipeline;
    CHECK(vkCreateGraphicsPipelines(r->device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
    for (size_t i = 0; i < COUNT_OF(stages); i++)
        vkDestroyShaderModule(r->device, stages[i].module, NULL);
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_GRAPHICS, pipeline);
    if (fate == SCISSOR)
        vkCmdSetScissor(commands, 0, 1, &(VkRect2D){{0, SIZE - 1}, {1, 1}});
    vkCmdBindVertexBuffers(commands, 0, 2, (VkBuffer[]){r->buffer, r->buffer},
                           (VkDeviceSize[]){0, offsetof(__typeof__(VERTICES), tints)});
}

static void create_vertices(struct renderer *r)
{
    const VkBufferCreateInfo buffer = INFO(BUFFER_CREATE_INFO, .size = sizeof VERTICES + sizeof INDICES,
        .usage = VK_BUFFER_USAGE_VERTEX_BUFFER_BIT | VK_BUFFER_USAGE_INDEX_BUFFER_BIT);
    VkMemoryRequirements needs;
    char *mapped;
    CHECK(vkCreateBuffer(r->device, &buffer, NULL, &r->buffer));
    vkGetBufferMemoryRequirements(r->device, r->buffer, &needs);
    r->buffer_memory = new_memory(r, needs, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
    CHECK(vkBindBufferMemory(r->device, r->buffer, r->buffer_memory, 0));
    CHECK(vkMapMemory(r->device, r->buffer_memory, 0, VK_WHOLE_SIZE, 0, (void **)&mapped));
    memcpy(mapped, &VERTICES, sizeof VERTICES);
    memcpy(mapped + sizeof VERTICES, INDICES, sizeof INDICES);
}

static VkCommandBuffer record_fates(const struct renderer *r, const struct pass *pass)
{
    const VkCommandBufferAllocateInfo request = INFO(COMMAND_BUFFER_ALLOCATE_INFO, .commandPool = r->pool,
        .level = VK_COMMAND_BUFFER_LEVEL_SECONDARY, .commandBufferCount = 1);
    const VkCommandBufferInheritanceInfo inherited = INFO(COMMAND_BUFFER_INHERITANCE_INFO, .renderPass = pass->begin.renderPass);
    const VkCommandBufferBeginInfo begin = INFO(COMMAND_BUFFER_BEGIN_INFO,
        .flags = VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT, .pInheritanceInfo = &inherited);
    VkCommandBuffer commands;
    CHECK(vkAllocateCommandBuffers(r->device, &request, &commands));
    CHECK(vkBeginCommandBuffer(commands, &begin));
    for (int fate = 0; fate < FATES; fate++) {
        bind_new_pipeline(r, commands, pass, fate);
        vkCmdDraw(commands, 3, 1, fate == ELSEWHERE ? 3 : 0, fate);
    }
    CHECK(vkEndCommandBuffer(commands));
    return commands;
}

static void copy_shifted(VkCommandBuffer commands, VkImage from, VkImage to)
{
    const VkImageMemoryBarrier ready = INFO(IMAGE_MEMORY_BARRIER, .dstAccessMask = VK_ACCESS_TRANSFER_WRITE_BIT,
        .newLayout = GENERAL, .image = to, .subresourceRange = WHOLE_IMAGE);
    const VkImageSubresourceLayers layer = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1};
    const VkImageCopy region = {layer, {0, 0, 0}, layer, {SHIFT, 0, 0}, {SIZE - SHIFT, SIZE, 1}};
    wait_for_writes(commands, VK_PIPELINE_STAGE_TRANSFER_BIT, VK_ACCESS_TRANSFER_READ_BIT);
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, NULL, 0, NULL, 1, &ready);
    vkCmdCopyImage(commands, from, GENERAL, to, GENERAL, 1, &region);
    wait_for_writes(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT);
}

int main(int argc, char **argv)
{
    require(argc == 2, "there is one argument");
    struct renderer r = {0};
    create_device(&r, VK_EXT_DEBUG_UTILS_EXTENSION_NAME);
    create_vertices(&r);
    const VkPipelineLayoutCreateInfo layout = INFO(PIPELINE_LAYOUT_CREATE_INFO);
    CHECK(vkCreatePipelineLayout(r.device, &layout, NULL, &r.layout));
    const struct target scene = new_target(&r, FORMAT, 1), shown = new_target(&r, FORMAT, 1);
    const struct pass first = new_pass(&r, scene, atoi(argv[1]), VK_ATTACHMENT_LOAD_OP_CLEAR);
    const struct pass second = new_pass(&r, shown, 1, VK_ATTACHMENT_LOAD_OP_LOAD);
    const VkCommandBuffer fates = record_fates(&r, &first);

    const VkDebugUtilsLabelEXT label = INFO(DEBUG_UTILS_LABEL_EXT, .pLabelName = "fates");
    VkCommandBuffer commands = new_commands(&r);
    begin_commands(commands);
    ((PFN_vkCmdBeginDebugUtilsLabelEXT)vkGetInstanceProcAddr(r.instance, "vkCmdBeginDebugUtilsLabelEXT"))(commands, &label);
    vkCmdBeginRenderPass(commands, &first.begin, VK_SUBPASS_CONTENTS_SECONDARY_COMMAND_BUFFERS);
    vkCmdExecuteCommands(commands, 1, &fates);
    vkCmdEndRenderPass(commands);
    ((PFN_vkCmdEndDebugUtilsLabelEXT)vkGetInstanceProcAddr(r.instance, "vkCmdEndDebugUtilsLabelEXT"))(commands);
    copy_shifted(commands, scene.image, shown.image);
    vkCmdBeginRenderPass(commands, &second.begin, VK_SUBPASS_CONTENTS_INLINE);
    bind_new_pipeline(&r, commands, &second, FATES);
    vkCmdBindIndexBuffer(commands, r.buffer, sizeof VERTICES, VK_INDEX_TYPE_UINT16);
    vkCmdDrawIndexed(commands, 3, 2, 1, 3, ELSEWHERE);
    vkCmdEndRenderPass(commands);
    CHECK(vkEndCommandBuffer(commands));
    for (int frame = 0; frame < FRAMES; frame++) {
        submit(&r, &commands, 1);
        wait_for_submit(&r);
    }
}
