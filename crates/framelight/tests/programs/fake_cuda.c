/* Stands in for NVIDIA's driver and for CUPTI, as one library. It aborts when a call comes out of its
 * documented order or with the wrong size of block. FAKE_ERROR is a function and the code that it fails
 * with. The file `values` has lines of a kernel, a metric and its value. A kernel runs for a millisecond. */
#include "common.h"

#include <dlfcn.h>

typedef uint64_t W;
enum { CONTEXT = 0xc0, OBJECT = 0x0b, KERNEL_NS = 1000000, MOST = 64 };
enum state { OFF, ENABLED, HAS_IMAGE, CONFIGURED, STARTED, STOPPED, DECODED };

static void (*subscriber)(void *, int, int, void *);
static W (*timestamp)(void);
static void (*provide)(char **, size_t *, size_t *), (*complete)(W, int, char *, size_t, size_t);
static char records[MOST][256], configured[4096];
static const char *measured;
static int record_count, correlation, traced_kinds, unsampled;
static bool is_initialised, has_context, is_sampling;
static enum state ranges, sampler;
static W *samples, sampled_ns;

static int error_of(const char *function)
{
    const char *error = getenv("FAKE_ERROR");
    return error && strstr(error, function) == error ? atoi(strchr(error, ' ')) : 0;
}

/* `f` is the block's fields. */
#define BLOCK(name, size, condition, body)                                                          \
    int name(W *block)                                                                              \
    {                                                                                               \
        W *f = block + 2;                                                                           \
        require(block[0] == size && !block[1] && f && (condition), #name " comes in order");        \
        if (error_of(#name)) return error_of(#name);                                                \
        body;                                                                                       \
        return 0;                                                                                   \
    }
#define DONE(condition) { require(condition, __func__); return error_of(__func__); }

/* The catalogue */
static const char *CHIPS[] = {"GA102"}, *SUFFIXES[] = {".sum", ".avg.pct_of_peak_sustained_elapsed"};
static const char *COUNTERS[] = {"sm__pipe_fp64_cycles_active", "sm__issue_active", "sm__inst_executed_pipe_lsu",
    "l1tex__lsuin_requests", "l1tex__data_pipe_lsu_wavefronts", "dram__cycles_active", "gpu__time_duration", "sm__inst_executed"};
static const char *THROUGHPUTS[] = {"sm__throughput", "gpu__compute_memory_throughput"};
static W PARTS[] = {0, 1, 2, 3, 4, 5}, ADDRESSES[8];

static double value_of(const char *kernel, const char *metric)
{
    char own_kernel[99], own_metric[99];
    double value, found = strstr(metric, "duration") ? KERNEL_NS : 0;
    require(strstr(configured, metric), "a metric that is evaluated was configured");
    FILE *file = fopen("values", "r");
    while (file && fscanf(file, "%98s %98s %lf", own_kernel, own_metric, &value) == 3)
        if (same_text(kernel, own_kernel) && !strncmp(metric, own_metric, strlen(own_metric)) && metric[strlen(own_metric)] == '.') found = value;
    if (file) fclose(file);
    return found;
}

BLOCK(cuptiProfilerHostGetSupportedChips, 32, true, (f[0] = 1, f[1] = (W)CHIPS))
BLOCK(cuptiProfilerHostInitialize, 48, same_text((char *)f[1], CHIPS[0]), f[3] = OBJECT)
BLOCK(cuptiProfilerHostGetBaseMetrics, 48, f[0] == OBJECT, (f[2] = f[1] ? (W)THROUGHPUTS : (W)COUNTERS, f[3] = f[1] ? 2 * (f[1] - 1) : 8))
BLOCK(cuptiProfilerHostGetSubMetrics, 56, f[0] == OBJECT, (f[3] = 2, f[4] = (W)SUFFIXES))
BLOCK(cuptiProfilerHostGetMetricProperties, 60, f[0] == OBJECT, f[4] = (W)(strstr((char *)f[1], "duration") ? "nsecond" : "inst"))
BLOCK(cuptiProfilerHostConfigAddMetrics, 40, f[0] == OBJECT, for (W i = 0; i < f[2]; i++) strcat(configured, ((char **)f[1])[i]))
BLOCK(cuptiProfilerHostGetConfigImageSize, 32, *configured, f[1] = 16)
BLOCK(cuptiProfilerHostGetConfigImage, 40, f[1] == 16, strcpy((char *)f[2], "config"))
BLOCK(cuptiProfilerHostGetNumOfPasses, 40, same_text((char *)f[1], "config"), f[2] = strstr(configured, "throughput") ? 7 : 1)
BLOCK(cuptiProfilerHostEvaluateToGpuValues, 72, same_text((char *)f[1], "decoded"),
      for (W i = 0; i < f[5]; i++) ((double *)f[6])[i] = value_of(sampler ? "device" : measured, ((char **)f[4])[i]))
BLOCK(cuptiProfilerHostDeinitialize, 24, f[0] == OBJECT, )
BLOCK(NVPW_InitializeHost, 16, true, )
BLOCK(NVPW_CUDA_MetricsEvaluator_CalculateScratchBufferSize, 40, true, f[2] = 64)
BLOCK(NVPW_CUDA_MetricsEvaluator_Initialize, 72, f[1] == 64, f[6] = OBJECT)
BLOCK(NVPW_MetricsEvaluator_GetMetricNames, 56, f[0] == OBJECT,
      (f[2] = 0, f[4] = f[1] ? 2 : 8, f[3] = (W)memcpy(ADDRESSES, f[1] ? THROUGHPUTS : COUNTERS, 8 * f[4])))
BLOCK(NVPW_MetricsEvaluator_GetThroughputMetricProperties, 80, f[1] < 2, (f[4] = 3, f[5] = (W)(PARTS + 3 * f[1])))
BLOCK(NVPW_MetricsEvaluator_Destroy, 24, f[0] == OBJECT, )

/* Ranges: one automatic range, with kernel replay and one level */
BLOCK(cuptiProfilerInitialize, 16, true, is_initialised = true)
BLOCK(cuptiDeviceGetChipName, 32, is_initialised, f[1] = (W)CHIPS[0])
BLOCK(cuptiProfilerGetCounterAvailability, 40, is_initialised && f[0] == CONTEXT && (!f[2] || f[1] == 8), f[1] = 8)
BLOCK(cuptiRangeProfilerEnable, 32, has_context && is_initialised && !ranges && !traced_kinds && !is_sampling, (f[1] = OBJECT, ranges = ENABLED))
BLOCK(cuptiRangeProfilerGetCounterDataSize, 64, ranges && f[4] >= f[3], f[5] = 32)
BLOCK(cuptiRangeProfilerCounterDataImageInitialize, 40, (ranges == ENABLED || ranges == DECODED) && f[1] == 32, (strcpy((char *)f[2], "empty"), ranges = HAS_IMAGE))
BLOCK(cuptiRangeProfilerSetConfig, 90, ranges == HAS_IMAGE && same_text((char *)f[2], "config") && f[5] == (1 | (W)2 << 32) && f[7] == 0x10001 && f[9] == 1,
      (samples = (W *)f[4], ranges = CONFIGURED))
BLOCK(cuptiRangeProfilerStart, 24, ranges == CONFIGURED, (measured = NULL, ranges = STARTED))
BLOCK(cuptiRangeProfilerStop, 41, ranges == STARTED, (f[3] = 1, ranges = STOPPED))
BLOCK(cuptiRangeProfilerDecodeData, 32, ranges == STOPPED, (strcpy((char *)samples, "decoded"), ranges = DECODED))
BLOCK(cuptiRangeProfilerGetCounterDataInfo, 40, ranges == DECODED, f[2] = measured != NULL)
BLOCK(cuptiRangeProfilerDisable, 24, has_context && ranges && ranges != STARTED, ranges = OFF)

/* Samples against time: one of a millisecond for each that has passed */
static W decoded_count, decoded_from;
BLOCK(cuptiPmSamplingEnable, 32, is_initialised && !sampler, (f[1] = OBJECT, sampler = ENABLED))
BLOCK(cuptiPmSamplingSetConfig, 64, sampler == ENABLED && f[5] == 1, sampler = CONFIGURED)
BLOCK(cuptiPmSamplingGetCounterDataSize, 56, sampler == CONFIGURED, f[4] = 32)
BLOCK(cuptiPmSamplingCounterDataImageInitialize, 40, sampler >= CONFIGURED, strcpy((char *)f[2], "empty"))
BLOCK(cuptiPmSamplingStart, 24, sampler == CONFIGURED, (sampled_ns = wall_ns(), sampler = STARTED))
BLOCK(cuptiPmSamplingDecodeData, 45, sampler >= STARTED && same_text((char *)f[1], "empty"),
      (strcpy((char *)f[1], "decoded"), decoded_from = sampled_ns, decoded_count = (wall_ns() - sampled_ns) / KERNEL_NS, sampled_ns += decoded_count * KERNEL_NS, f[3] = 2))
BLOCK(cuptiPmSamplingGetCounterDataInfo, 56, sampler >= STARTED, f[4] = decoded_count)
BLOCK(cuptiPmSamplingCounterDataGetSampleInfo, 64, f[3] < decoded_count, (f[4] = 77 + decoded_from + f[3] * KERNEL_NS, f[5] = f[4] + KERNEL_NS))
BLOCK(cuptiPmSamplingStop, 24, sampler == STARTED, sampler = STOPPED)
BLOCK(cuptiPmSamplingDisable, 24, sampler && sampler != STARTED, sampler = OFF)

/* Samples of kernels: each launch has 30 at one place for one reason, and counts 20 of them again */
static const char *REASONS[] = {"smsp__pcsamp_warps_issue_stalled_math_pipe_throttle", "smsp__pcsamp_warps_issue_stalled_math_pipe_throttle_not_issued"};

static void give_samples(W *data)
{
    W *place = (W *)data[7];
    require(data == samples && data[0] == 80 && place[0] == 64, "the data is the block that was set");
    place[1] = 0xcc, place[2] = 0x40, place[4] = (W)measured, place[5] = 2;
    memcpy((void *)place[6], (uint32_t[]){5, 30 * unsampled, 6, 20 * unsampled}, 16);
    data[4] = unsampled > 0, unsampled = 0;
}

BLOCK(cuptiPCSamplingEnable, 24, has_context && !is_sampling, is_sampling = true)
BLOCK(cuptiPCSamplingGetNumStallReasons, 32, is_sampling, *(W *)f[1] = 2)
BLOCK(cuptiPCSamplingGetStallReasons, 48, f[1] == 2, for (int i = 0; i < 2; i++) (((uint32_t *)f[2])[i] = 5 + i, strcpy(((char **)f[3])[i], REASONS[i])))
BLOCK(cuptiPCSamplingSetConfigurationAttribute, 40, is_sampling, for (W i = 0, *one = (W *)f[2]; i < f[1]; i++, one += 4) if (one[0] == 8) samples = (W *)one[1])
BLOCK(cuptiPCSamplingGetData, 32, is_sampling, give_samples((W *)f[1]))
BLOCK(cuptiPCSamplingDisable, 24, has_context && is_sampling, is_sampling = false)
int cuptiGetCubinCrc(W *block) DONE(block[0] == 32 && (block[3] = 0xcc))
int cuptiGetSassToSourceCorrelation(W *block)
{
    block[4] = 7, block[6] = (W)strdup("spin.cu"), block[7] = (W)strdup("/src");
    DONE(block[0] == 64 && strstr((char *)block[1], ".version") && block[5] == 0x40)
}

/* Callbacks and activity */
int cuptiGetDeviceId(W context, uint32_t *device) DONE(context == CONTEXT && !(*device = 0))
int cuptiSubscribe(W *handle, void *callback) DONE(!subscriber && (*handle = OBJECT) && (error_of(__func__) || (subscriber = callback)))
int cuptiEnableDomain(int on, W handle) DONE(on && handle == OBJECT)
int cuptiActivityRegisterTimestampCallback(void *callback) DONE(!traced_kinds && (timestamp = callback))
int cuptiActivityRegisterCallbacks(void *first, void *second) DONE((provide = first) && (complete = second))
int cuptiActivityEnable(int kind) DONE(provide && kind != 3 && (traced_kinds |= 1 << kind))
int cuptiActivityFlushPeriod(int ms) DONE(ms > 0)
int cuptiActivityGetNumDroppedRecords(void) DONE(true)
int cuptiActivityGetNextRecord(char *buffer, size_t bytes, char **record)
{
    *record = *record ? *record + sizeof *records : buffer;
    return *record < buffer + bytes ? 0 : 12;
}

/* The latest comes first, since CUPTI promises no order. */
int cuptiActivityFlushAll(void)
{
    char *buffer;
    size_t room, most;
    provide(&buffer, &room, &most);
    for (int i = 0; i < record_count; i++) memcpy(buffer + i * sizeof *records, records[record_count - 1 - i], sizeof *records);
    complete(0, 0, buffer, room, record_count * sizeof *records);
    return record_count = 0;
}

static uint32_t *add_record(int kind)
{
    uint32_t *record = (uint32_t *)records[record_count];
    if (!(traced_kinds >> kind & 1)) return record;
    W start_ns = timestamp();
    record[0] = kind, ((W *)record)[2] = start_ns, ((W *)record)[3] = start_ns + KERNEL_NS, record_count++;
    while (timestamp() < start_ns + KERNEL_NS) {}
    return record;
}

/* The driver */
static int tell_call(int number, const char *name, int is_exit, const char *kernel)
{
    int result = 0;
    W call[9] = {is_exit, (W)name, 0, (W)&result, (W)kernel, CONTEXT, 1, 0, correlation += !is_exit};
    if (subscriber) subscriber(NULL, 1, number, call);
    return 0;
}

static void tell_resource(int event, W *description)
{
    if (subscriber) subscriber(NULL, 3, event, (W[]){CONTEXT, 0, (W)description});
}

#define CALL(number, kernel, body) { tell_call(number, __func__, 0, kernel); body; return tell_call(number, __func__, 1, kernel); }

int cuInit(void)
{
    const char *tool = getenv("CUDA_INJECTION64_PATH");
    if (tool) ((int (*)(void))dlsym(dlopen(tool, RTLD_NOW), "InitializeInjection"))();
    /* 56 multiprocessors, each with 48 warps and 16 blocks */
    memcpy(add_record(8) + 11, (uint32_t[]){56, 0, 48, 16, 102400, 65536}, 24);
    return 0;
}
int cuCtxCreate_v2(W *context) CALL(235, NULL, (*context = CONTEXT, has_context = true, tell_resource(1, NULL)))
int cuModuleLoadData(W *module, char *code) CALL(19, NULL, (*module = 1, tell_resource(6, (W[]){1, strlen(code), (W)code})))
int cuMemAlloc_v2(void) CALL(243, NULL, )
int cuModuleGetFunction(char **kernel, W module, char *name) CALL(23, NULL, *kernel = module ? name : NULL)
int cuMemcpyHtoD_v2(void) CALL(276, NULL, uint32_t *copy = add_record(1); copy[1] = 1; copy[11] = correlation)
int cuLaunchKernel(char *kernel, int blocks, int y, int z, int threads)
    CALL(307, kernel, uint32_t *own = add_record(10); memcpy(own + 13, (int[]){blocks, y, z, threads, 1, 1}, 24);
         own[23] = correlation; ((char **)own)[13] = kernel; measured = kernel; unsampled++)
int cuCtxSynchronize(void) CALL(17, NULL, )
int cuCtxDestroy_v2(void) CALL(322, NULL, tell_resource(2, NULL); require(!ranges && !is_sampling, "all is disabled before its context ends"); has_context = false)
