/* One dispatch of resources.comp, with one of each awkward kind of resource. It leaves its objects to the system. */
#include "vk_common.h"

#include "resources_comp.h"

enum { FLOATS = 1000, BINDINGS = 6 };

static struct renderer r;
static VkCommandBuffer commands;

static void open_device(void)
{
    const VkApplicationInfo application = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_1};
    CHECK(vkCreateInstance(&(VkInstanceCreateInfo){VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application}, NULL, &r.instance));
    require(vkEnumeratePhysicalDevices(r.instance, &(uint32_t){1}, &r.physical) >= 0, "there is a Vulkan device");
    const VkDeviceCreateInfo device = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &(VkDeviceQueueCreateInfo){VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &(float){1}},
        .pEnabledFeatures = &(VkPhysicalDeviceFeatures){.shaderStorageImageMultisample = VK_TRUE},
    };
    CHECK(vkCreateDevice(r.physical, &device, NULL, &r.device));
    vkGetDeviceQueue(r.device, 0, 0, &r.queue);
    CHECK(vkCreateCommandPool(r.device, &(VkCommandPoolCreateInfo){VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO}, NULL, &r.pool));
    CHECK(vkCreateFence(r.device, &(VkFenceCreateInfo){VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, NULL, &r.fence));
}

/* It is 1 by 2 texels, and `commands` brings it into the general layout. */
static VkImageView new_view(VkFormat format, VkSampleCountFlagBits samples, VkImageUsageFlags usage, VkImageSubresourceRange whole, VkImage *image)
{
    const VkImageCreateInfo info = {
        VK_STRUCTURE_TYPE_IMAGE_CREATE_INFO, .imageType = VK_IMAGE_TYPE_2D, .format = format, .extent = {1, 2, 1},
        .mipLevels = whole.levelCount, .arrayLayers = whole.layerCount, .samples = samples, .usage = usage | VK_IMAGE_USAGE_TRANSFER_DST_BIT,
    };
    CHECK(vkCreateImage(r.device, &info, NULL, image));
    VkMemoryRequirements needs;
    vkGetImageMemoryRequirements(r.device, *image, &needs);
    CHECK(vkBindImageMemory(r.device, *image, new_memory(&r, needs, 0), 0));
    const VkImageMemoryBarrier barrier = {
        VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER, .dstAccessMask = VK_ACCESS_MEMORY_WRITE_BIT, .newLayout = VK_IMAGE_LAYOUT_GENERAL,
        .image = *image, .subresourceRange = whole,
    };
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, 0, 0, NULL, 0, NULL, 1, &barrier);
    const VkImageViewCreateInfo view_info = {
        VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO, .image = *image, .format = format, .subresourceRange = whole,
        .viewType = whole.layerCount > 1 ? VK_IMAGE_VIEW_TYPE_2D_ARRAY : VK_IMAGE_VIEW_TYPE_2D,
    };
    VkImageView view;
    CHECK(vkCreateImageView(r.device, &view_info, NULL, &view));
    return view;
}

static void make_images(VkDescriptorImageInfo images[3])
{
    const VkImageAspectFlags colour = VK_IMAGE_ASPECT_COLOR_BIT;
    VkImage image;
    images[0].imageView = new_view(VK_FORMAT_R32G32B32A32_SFLOAT, 4, VK_IMAGE_USAGE_STORAGE_BIT, (VkImageSubresourceRange){colour, 0, 1, 0, 2}, &image);

    const VkImageSubresourceRange depth = {VK_IMAGE_ASPECT_DEPTH_BIT, 0, 1, 0, 1};
    images[1].imageView = new_view(VK_FORMAT_D32_SFLOAT, 4, VK_IMAGE_USAGE_SAMPLED_BIT | VK_IMAGE_USAGE_DEPTH_STENCIL_ATTACHMENT_BIT, depth, &image);
    vkCmdClearDepthStencilImage(commands, image, VK_IMAGE_LAYOUT_GENERAL, &(VkClearDepthStencilValue){0.25}, 1, &depth);

    images[2].imageView = new_view(VK_FORMAT_R32_UINT, 1, VK_IMAGE_USAGE_SAMPLED_BIT, (VkImageSubresourceRange){colour, 0, 2, 0, 2}, &image);
    for (uint32_t part = 0; part < 4; part++) {
        const VkClearColorValue value = {.uint32 = {UINT32_MAX - part}};
        vkCmdClearColorImage(commands, image, VK_IMAGE_LAYOUT_GENERAL, &value, 1, &(VkImageSubresourceRange){colour, part / 2, 1, part % 2, 1});
    }
    VkSampler sampler;
    CHECK(vkCreateSampler(r.device, &(VkSamplerCreateInfo){VK_STRUCTURE_TYPE_SAMPLER_CREATE_INFO}, NULL, &sampler));
    for (int i = 0; i < 3; i++) {
        images[i].sampler = sampler;
        images[i].imageLayout = VK_IMAGE_LAYOUT_GENERAL;
    }
}

/* Its floats count up from 0. */
static VkBuffer new_counting_buffer(void)
{
    float counting[FLOATS];
    for (int i = 0; i < FLOATS; i++)
        counting[i] = i;
    const VkBufferUsageFlags usage = VK_BUFFER_USAGE_UNIFORM_TEXEL_BUFFER_BIT | VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT |
                                     VK_BUFFER_USAGE_STORAGE_BUFFER_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT;
    VkBuffer buffer;
    CHECK(vkCreateBuffer(r.device, &(VkBufferCreateInfo){VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = sizeof counting, .usage = usage}, NULL, &buffer));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(r.device, buffer, &needs);
    CHECK(vkBindBufferMemory(r.device, buffer, new_memory(&r, needs, 0), 0));
    vkCmdUpdateBuffer(commands, buffer, 0, sizeof counting, counting);
    return buffer;
}

static VkDescriptorSet new_set(VkDescriptorSetLayout *layout)
{
    VkDescriptorImageInfo images[3];
    make_images(images);
    VkBuffer buffer = new_counting_buffer();
    const VkBufferViewCreateInfo view = {VK_STRUCTURE_TYPE_BUFFER_VIEW_CREATE_INFO, .buffer = buffer, .format = VK_FORMAT_R32_SFLOAT, .offset = 256, .range = 12};
    VkBufferView texels;
    CHECK(vkCreateBufferView(r.device, &view, NULL, &texels));
    VkWriteDescriptorSet writes[BINDINGS] = {
        {.descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_IMAGE, .pImageInfo = &images[0]},
        {.descriptorType = VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER, .pImageInfo = &images[1]},
        {.descriptorType = VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER, .pImageInfo = &images[2]},
        {.descriptorType = VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER, .pTexelBufferView = &texels},
        {.descriptorType = VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, .pBufferInfo = &(VkDescriptorBufferInfo){buffer, 0, 64}},
        {.descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, .pBufferInfo = &(VkDescriptorBufferInfo){buffer, 256, 16 + 20 * 16}},
    };
    VkDescriptorSetLayoutBinding bindings[BINDINGS];
    VkDescriptorPoolSize sizes[BINDINGS];
    for (uint32_t i = 0; i < BINDINGS; i++) {
        bindings[i] = (VkDescriptorSetLayoutBinding){i, writes[i].descriptorType, 1, VK_SHADER_STAGE_COMPUTE_BIT};
        sizes[i] = (VkDescriptorPoolSize){writes[i].descriptorType, 1};
    }
    const VkDescriptorSetLayoutCreateInfo layout_info = {VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO, .bindingCount = BINDINGS, .pBindings = bindings};
    CHECK(vkCreateDescriptorSetLayout(r.device, &layout_info, NULL, layout));
    const VkDescriptorPoolCreateInfo pool_info = {VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO, .maxSets = 1, .poolSizeCount = BINDINGS, .pPoolSizes = sizes};
    VkDescriptorPool pool;
    CHECK(vkCreateDescriptorPool(r.device, &pool_info, NULL, &pool));
    VkDescriptorSet set;
    CHECK(vkAllocateDescriptorSets(r.device, &(VkDescriptorSetAllocateInfo){VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO, NULL, pool, 1, layout}, &set));
    for (uint32_t i = 0; i < BINDINGS; i++) {
        writes[i].sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET;
        writes[i].dstSet = set;
        writes[i].dstBinding = i;
        writes[i].descriptorCount = 1;
    }
    vkUpdateDescriptorSets(r.device, BINDINGS, writes, 0, NULL);
    return set;
}

int main(void)
{
    open_device();
    commands = new_commands(&r);
    begin_commands(commands);
    VkDescriptorSetLayout set_layout;
    VkDescriptorSet set = new_set(&set_layout);
    const int32_t pushed[] = {-7, -1};
    const VkPipelineLayoutCreateInfo layout = {
        VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, .setLayoutCount = 1, .pSetLayouts = &set_layout,
        .pushConstantRangeCount = 1, .pPushConstantRanges = &(VkPushConstantRange){VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof pushed},
    };
    CHECK(vkCreatePipelineLayout(r.device, &layout, NULL, &r.layout));
    const VkComputePipelineCreateInfo pipeline = {
        VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, .layout = r.layout,
        .stage = new_stage(&r, VK_SHADER_STAGE_COMPUTE_BIT, resources_comp, sizeof resources_comp),
    };
    CHECK(vkCreateComputePipelines(r.device, VK_NULL_HANDLE, 1, &pipeline, NULL, &r.pipeline));
    wait_for_writes(commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT, VK_ACCESS_SHADER_READ_BIT);
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, r.pipeline);
    vkCmdBindDescriptorSets(commands, VK_PIPELINE_BIND_POINT_COMPUTE, r.layout, 0, 1, &set, 0, NULL);
    vkCmdPushConstants(commands, r.layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, sizeof pushed, pushed);
    vkCmdDispatch(commands, 1, 1, 1);
    run_commands(&r, commands);
}
