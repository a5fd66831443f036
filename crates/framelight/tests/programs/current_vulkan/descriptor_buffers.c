/* A dispatch that finds its buffer through a descriptor buffer. */
#include "device.h"
#include "count_comp.h"

enum { COUNTS = 64 };

int main(void)
{
    VkPhysicalDeviceDescriptorBufferFeaturesEXT features = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DESCRIPTOR_BUFFER_FEATURES_EXT, .descriptorBuffer = true};
    open_device(&(const char *){VK_EXT_DESCRIPTOR_BUFFER_EXTENSION_NAME}, 1, &features);
    VkPhysicalDeviceDescriptorBufferPropertiesEXT sizes = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DESCRIPTOR_BUFFER_PROPERTIES_EXT};
    vkGetPhysicalDeviceProperties2(r.physical, &(VkPhysicalDeviceProperties2){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &sizes});

    const VkDescriptorSetLayoutCreateInfo set_info = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .flags = VK_DESCRIPTOR_SET_LAYOUT_CREATE_DESCRIPTOR_BUFFER_BIT_EXT,
        .bindingCount = 1,
        .pBindings = &(VkDescriptorSetLayoutBinding){0, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_COMPUTE_BIT},
    };
    VkDescriptorSetLayout set;
    CHECK(vkCreateDescriptorSetLayout(r.device, &set_info, NULL, &set));
    VkPipelineLayout layout;
    CHECK(vkCreatePipelineLayout(r.device, &(VkPipelineLayoutCreateInfo){VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, NULL, 0, 1, &set}, NULL, &layout));
    const VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .flags = VK_PIPELINE_CREATE_DESCRIPTOR_BUFFER_BIT_EXT,
        .stage = new_stage(&r, VK_SHADER_STAGE_COMPUTE_BIT, count_comp, sizeof count_comp),
        .layout = layout,
    };
    VkPipeline pipeline;
    CHECK(vkCreateComputePipelines(r.device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));

    VkDeviceSize set_size, offset;
    FIND(vkGetDescriptorSetLayoutSizeEXT)(r.device, set, &set_size);
    FIND(vkGetDescriptorSetLayoutBindingOffsetEXT)(r.device, set, 0, &offset);
    const VkBufferUsageFlags usage = VK_BUFFER_USAGE_RESOURCE_DESCRIPTOR_BUFFER_BIT_EXT;
    struct buffer descriptors = new_buffer(set_size, usage);
    struct buffer counts = new_buffer(COUNTS * 4, VK_BUFFER_USAGE_STORAGE_BUFFER_BIT);
    const VkDescriptorGetInfoEXT descriptor = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_GET_INFO_EXT,
        .type = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
        .data.pStorageBuffer = &(VkDescriptorAddressInfoEXT){VK_STRUCTURE_TYPE_DESCRIPTOR_ADDRESS_INFO_EXT, NULL, counts.address, COUNTS * 4},
    };
    FIND(vkGetDescriptorEXT)(r.device, &descriptor, sizes.storageBufferDescriptorSize, (char *)descriptors.bytes + offset);

    const VkDescriptorBufferBindingInfoEXT binding = {VK_STRUCTURE_TYPE_DESCRIPTOR_BUFFER_BINDING_INFO_EXT, NULL, descriptors.address, usage};
    VkCommandBuffer commands = begin_frame();
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline);
    FIND(vkCmdBindDescriptorBuffersEXT)(commands, 1, &binding);
    FIND(vkCmdSetDescriptorBufferOffsetsEXT)(commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &(uint32_t){0}, &(VkDeviceSize){0});
    vkCmdDispatch(commands, 1, 1, 1);
    run_frames(commands);

    require(((uint32_t *)counts.bytes)[7] == 7 * FRAMES, "each frame has counted");
    print_checksum(checksum_of(counts.bytes, COUNTS * 4));
    vkDestroyPipeline(r.device, pipeline, NULL);
    vkDestroyShaderModule(r.device, info.stage.module, NULL);
    vkDestroyPipelineLayout(r.device, layout, NULL);
    vkDestroyDescriptorSetLayout(r.device, set, NULL);
    close_device();
}
