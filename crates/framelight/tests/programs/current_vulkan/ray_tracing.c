/* In each frame, builds a scene of one triangle and traces rays at it. Only the first ray hits. */
#include "device.h"
#include "rays_rchit.h"
#include "rays_rgen.h"
#include "rays_rmiss.h"

enum { RAYS = 4, GROUPS = 3, TABLE_STRIDE = 64 };

static const VkBufferUsageFlags BUILD_INPUT = VK_BUFFER_USAGE_ACCELERATION_STRUCTURE_BUILD_INPUT_READ_ONLY_BIT_KHR;

/* Makes a structure of one primitive, and records the commands that build it. */
static VkAccelerationStructureKHR build(VkCommandBuffer commands, VkAccelerationStructureTypeKHR type,
                                        const VkAccelerationStructureGeometryKHR *geometry)
{
    VkAccelerationStructureBuildGeometryInfoKHR info = {
        .sType = VK_STRUCTURE_TYPE_ACCELERATION_STRUCTURE_BUILD_GEOMETRY_INFO_KHR,
        .type = type,
        .geometryCount = 1,
        .pGeometries = geometry,
    };
    VkAccelerationStructureBuildSizesInfoKHR sizes = {VK_STRUCTURE_TYPE_ACCELERATION_STRUCTURE_BUILD_SIZES_INFO_KHR};
    FIND(vkGetAccelerationStructureBuildSizesKHR)(r.device, VK_ACCELERATION_STRUCTURE_BUILD_TYPE_DEVICE_KHR, &info, &(uint32_t){1}, &sizes);
    const VkAccelerationStructureCreateInfoKHR structure = {
        .sType = VK_STRUCTURE_TYPE_ACCELERATION_STRUCTURE_CREATE_INFO_KHR,
        .buffer = new_buffer(sizes.accelerationStructureSize, VK_BUFFER_USAGE_ACCELERATION_STRUCTURE_STORAGE_BIT_KHR).handle,
        .size = sizes.accelerationStructureSize,
        .type = type,
    };
    CHECK(FIND(vkCreateAccelerationStructureKHR)(r.device, &structure, NULL, &info.dstAccelerationStructure));
    info.scratchData.deviceAddress = new_buffer(sizes.buildScratchSize, VK_BUFFER_USAGE_STORAGE_BUFFER_BIT).address;
    const VkAccelerationStructureBuildRangeInfoKHR *range = &(VkAccelerationStructureBuildRangeInfoKHR){.primitiveCount = 1};
    FIND(vkCmdBuildAccelerationStructuresKHR)(commands, 1, &info, &range);
    wait_for_writes(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_READ_BIT);
    return info.dstAccelerationStructure;
}

static VkAccelerationStructureKHR build_triangle(VkCommandBuffer commands)
{
    const float corners[3][3] = {{-0.5f, -0.5f, 0}, {0.5f, -0.5f, 0}, {0, 0.5f, 0}};
    struct buffer vertices = new_buffer(sizeof corners, BUILD_INPUT);
    memcpy(vertices.bytes, corners, sizeof corners);
    const VkAccelerationStructureGeometryKHR geometry = {
        .sType = VK_STRUCTURE_TYPE_ACCELERATION_STRUCTURE_GEOMETRY_KHR,
        .geometryType = VK_GEOMETRY_TYPE_TRIANGLES_KHR,
        .geometry.triangles = {
            .sType = VK_STRUCTURE_TYPE_ACCELERATION_STRUCTURE_GEOMETRY_TRIANGLES_DATA_KHR,
            .vertexFormat = VK_FORMAT_R32G32B32_SFLOAT,
            .vertexData.deviceAddress = vertices.address,
            .vertexStride = sizeof corners[0],
            .maxVertex = 2,
            .indexType = VK_INDEX_TYPE_NONE_KHR,
        },
    };
    return build(commands, VK_ACCELERATION_STRUCTURE_TYPE_BOTTOM_LEVEL_KHR, &geometry);
}

static VkAccelerationStructureKHR build_scene(VkCommandBuffer commands, VkAccelerationStructureKHR triangle)
{
    const VkAccelerationStructureDeviceAddressInfoKHR whose = {VK_STRUCTURE_TYPE_ACCELERATION_STRUCTURE_DEVICE_ADDRESS_INFO_KHR, NULL, triangle};
    const VkAccelerationStructureInstanceKHR instance = {
        .transform.matrix = {{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}},
        .mask = 0xff,
        .accelerationStructureReference = FIND(vkGetAccelerationStructureDeviceAddressKHR)(r.device, &whose),
    };
    struct buffer instances = new_buffer(sizeof instance, BUILD_INPUT);
    memcpy(instances.bytes, &instance, sizeof instance);
    const VkAccelerationStructureGeometryKHR geometry = {
        .sType = VK_STRUCTURE_TYPE_ACCELERATION_STRUCTURE_GEOMETRY_KHR,
        .geometryType = VK_GEOMETRY_TYPE_INSTANCES_KHR,
        .geometry.instances = {VK_STRUCTURE_TYPE_ACCELERATION_STRUCTURE_GEOMETRY_INSTANCES_DATA_KHR, .data.deviceAddress = instances.address},
    };
    return build(commands, VK_ACCELERATION_STRUCTURE_TYPE_TOP_LEVEL_KHR, &geometry);
}

/* Its groups are those for generation, for a miss and for a hit. */
static VkPipeline new_ray_pipeline(VkPipelineLayout layout)
{
    const VkPipelineShaderStageCreateInfo stages[GROUPS] = {
        new_stage(&r, VK_SHADER_STAGE_RAYGEN_BIT_KHR, rays_rgen, sizeof rays_rgen),
        new_stage(&r, VK_SHADER_STAGE_MISS_BIT_KHR, rays_rmiss, sizeof rays_rmiss),
        new_stage(&r, VK_SHADER_STAGE_CLOSEST_HIT_BIT_KHR, rays_rchit, sizeof rays_rchit),
    };
    const VkStructureType type = VK_STRUCTURE_TYPE_RAY_TRACING_SHADER_GROUP_CREATE_INFO_KHR;
    const uint32_t none = VK_SHADER_UNUSED_KHR;
    const VkRayTracingShaderGroupCreateInfoKHR groups[GROUPS] = {
        {type, NULL, VK_RAY_TRACING_SHADER_GROUP_TYPE_GENERAL_KHR, 0, none, none, none},
        {type, NULL, VK_RAY_TRACING_SHADER_GROUP_TYPE_GENERAL_KHR, 1, none, none, none},
        {type, NULL, VK_RAY_TRACING_SHADER_GROUP_TYPE_TRIANGLES_HIT_GROUP_KHR, none, 2, none, none},
    };
    const VkRayTracingPipelineCreateInfoKHR info = {
        .sType = VK_STRUCTURE_TYPE_RAY_TRACING_PIPELINE_CREATE_INFO_KHR,
        .stageCount = GROUPS,
        .pStages = stages,
        .groupCount = GROUPS,
        .pGroups = groups,
        .maxPipelineRayRecursionDepth = 1,
        .layout = layout,
    };
    VkPipeline pipeline;
    CHECK(FIND(vkCreateRayTracingPipelinesKHR)(r.device, VK_NULL_HANDLE, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
    for (size_t i = 0; i < GROUPS; i++)
        vkDestroyShaderModule(r.device, stages[i].module, NULL);
    return pipeline;
}

static void trace_rays(VkCommandBuffer commands, VkPipeline pipeline)
{
    VkPhysicalDeviceRayTracingPipelinePropertiesKHR sizes = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_RAY_TRACING_PIPELINE_PROPERTIES_KHR};
    vkGetPhysicalDeviceProperties2(r.physical, &(VkPhysicalDeviceProperties2){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, &sizes});
    struct buffer table = new_buffer(GROUPS * TABLE_STRIDE, VK_BUFFER_USAGE_SHADER_BINDING_TABLE_BIT_KHR);
    VkStridedDeviceAddressRegionKHR regions[GROUPS], no_callables = {0};
    for (uint32_t i = 0; i < GROUPS; i++) {
        void *handle = (char *)table.bytes + i * TABLE_STRIDE;
        CHECK(FIND(vkGetRayTracingShaderGroupHandlesKHR)(r.device, pipeline, i, 1, sizes.shaderGroupHandleSize, handle));
        regions[i] = (VkStridedDeviceAddressRegionKHR){table.address + i * TABLE_STRIDE, TABLE_STRIDE, TABLE_STRIDE};
    }
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_RAY_TRACING_KHR, pipeline);
    FIND(vkCmdTraceRaysKHR)(commands, &regions[0], &regions[1], &regions[2], &no_callables, RAYS, 1, 1);
}

int main(void)
{
    const char *extensions[] = {
        VK_KHR_ACCELERATION_STRUCTURE_EXTENSION_NAME,
        VK_KHR_RAY_TRACING_PIPELINE_EXTENSION_NAME,
        VK_KHR_DEFERRED_HOST_OPERATIONS_EXTENSION_NAME,
    };
    VkPhysicalDeviceAccelerationStructureFeaturesKHR structures = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ACCELERATION_STRUCTURE_FEATURES_KHR, NULL, true};
    VkPhysicalDeviceRayTracingPipelineFeaturesKHR features = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_RAY_TRACING_PIPELINE_FEATURES_KHR, &structures, true};
    open_device(extensions, COUNT_OF(extensions), &features);

    const VkDescriptorSetLayoutBinding bindings[] = {
        {0, VK_DESCRIPTOR_TYPE_ACCELERATION_STRUCTURE_KHR, 1, VK_SHADER_STAGE_RAYGEN_BIT_KHR},
        {1, VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1, VK_SHADER_STAGE_RAYGEN_BIT_KHR},
    };
    const VkDescriptorSetLayoutCreateInfo set_info = {
        .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
        .flags = VK_DESCRIPTOR_SET_LAYOUT_CREATE_PUSH_DESCRIPTOR_BIT,
        .bindingCount = COUNT_OF(bindings),
        .pBindings = bindings,
    };
    VkDescriptorSetLayout set;
    CHECK(vkCreateDescriptorSetLayout(r.device, &set_info, NULL, &set));
    VkPipelineLayout layout;
    CHECK(vkCreatePipelineLayout(r.device, &(VkPipelineLayoutCreateInfo){VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO, NULL, 0, 1, &set}, NULL, &layout));
    VkPipeline pipeline = new_ray_pipeline(layout);
    struct buffer hits = new_buffer(RAYS * 4, VK_BUFFER_USAGE_STORAGE_BUFFER_BIT);

    VkCommandBuffer commands = begin_frame();
    begin_label(commands, "build");
    VkAccelerationStructureKHR triangle = build_triangle(commands);
    VkAccelerationStructureKHR scene = build_scene(commands, triangle);
    end_label(commands);
    const VkWriteDescriptorSet writes[] = {
        {
            .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
            .pNext = &(VkWriteDescriptorSetAccelerationStructureKHR){VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET_ACCELERATION_STRUCTURE_KHR, NULL, 1, &scene},
            .descriptorCount = 1,
            .descriptorType = VK_DESCRIPTOR_TYPE_ACCELERATION_STRUCTURE_KHR,
        },
        {
            .sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
            .dstBinding = 1,
            .descriptorCount = 1,
            .descriptorType = VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
            .pBufferInfo = &(VkDescriptorBufferInfo){hits.handle, 0, VK_WHOLE_SIZE},
        },
    };
    vkCmdPushDescriptorSet(commands, VK_PIPELINE_BIND_POINT_RAY_TRACING_KHR, layout, 0, COUNT_OF(writes), writes);
    trace_rays(commands, pipeline);
    run_frames(commands);

    require(memcmp(hits.bytes, (uint32_t[RAYS]){FRAMES}, RAYS * 4) == 0, "only the first ray hits");
    print_checksum(checksum_of(hits.bytes, RAYS * 4));
    FIND(vkDestroyAccelerationStructureKHR)(r.device, scene, NULL);
    FIND(vkDestroyAccelerationStructureKHR)(r.device, triangle, NULL);
    vkDestroyPipeline(r.device, pipeline, NULL);
    vkDestroyPipelineLayout(r.device, layout, NULL);
    vkDestroyDescriptorSetLayout(r.device, set, NULL);
    close_device();
}
