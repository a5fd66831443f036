/* The parts of VK_NV_low_latency2 and VK_AMD_anti_lag that are used here, for headers that predate them. */
#ifndef VK_LATENCY_H
#define VK_LATENCY_H

#include <vulkan/vulkan.h>

#ifndef VK_NV_low_latency2
#define VK_NV_LOW_LATENCY_2_EXTENSION_NAME "VK_NV_low_latency2"
#define VK_STRUCTURE_TYPE_LATENCY_SLEEP_MODE_INFO_NV ((VkStructureType)1000505000)
#define VK_STRUCTURE_TYPE_LATENCY_SLEEP_INFO_NV ((VkStructureType)1000505001)
#define VK_STRUCTURE_TYPE_SWAPCHAIN_LATENCY_CREATE_INFO_NV ((VkStructureType)1000505007)

typedef struct {
    VkStructureType sType;
    const void *pNext;
    VkBool32 lowLatencyMode;
    VkBool32 lowLatencyBoost;
    uint32_t minimumIntervalUs;
} VkLatencySleepModeInfoNV;

typedef struct {
    VkStructureType sType;
    const void *pNext;
    VkSemaphore signalSemaphore;
    uint64_t value;
} VkLatencySleepInfoNV;

typedef struct {
    VkStructureType sType;
    const void *pNext;
    VkBool32 latencyModeEnable;
} VkSwapchainLatencyCreateInfoNV;

typedef VkResult (*PFN_vkSetLatencySleepModeNV)(VkDevice, VkSwapchainKHR, const VkLatencySleepModeInfoNV *);
typedef VkResult (*PFN_vkLatencySleepNV)(VkDevice, VkSwapchainKHR, const VkLatencySleepInfoNV *);
#endif

#ifndef VK_AMD_anti_lag
#define VK_AMD_ANTI_LAG_EXTENSION_NAME "VK_AMD_anti_lag"
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ANTI_LAG_FEATURES_AMD ((VkStructureType)1000476000)
#define VK_STRUCTURE_TYPE_ANTI_LAG_DATA_AMD ((VkStructureType)1000476001)
#define VK_STRUCTURE_TYPE_ANTI_LAG_PRESENTATION_INFO_AMD ((VkStructureType)1000476002)

typedef enum {
    VK_ANTI_LAG_MODE_DRIVER_CONTROL_AMD,
    VK_ANTI_LAG_MODE_ON_AMD,
    VK_ANTI_LAG_MODE_OFF_AMD,
} VkAntiLagModeAMD;

typedef enum { VK_ANTI_LAG_STAGE_INPUT_AMD, VK_ANTI_LAG_STAGE_PRESENT_AMD } VkAntiLagStageAMD;

typedef struct {
    VkStructureType sType;
    void *pNext;
    VkBool32 antiLag;
} VkPhysicalDeviceAntiLagFeaturesAMD;

typedef struct {
    VkStructureType sType;
    void *pNext;
    VkAntiLagStageAMD stage;
    uint64_t frameIndex;
} VkAntiLagPresentationInfoAMD;

typedef struct {
    VkStructureType sType;
    const void *pNext;
    VkAntiLagModeAMD mode;
    uint32_t maxFPS;
    const VkAntiLagPresentationInfoAMD *pPresentationInfo;
} VkAntiLagDataAMD;

typedef void (*PFN_vkAntiLagUpdateAMD)(VkDevice, const VkAntiLagDataAMD *);
#endif

#endif
