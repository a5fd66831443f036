/* NVIDIA's management library, with one GPU and one process. */
#include "common.h"

enum { UNINITIALISED = 1, INVALID, NOT_SUPPORTED, DEVICE = 77 };
struct process { unsigned pid; unsigned long long bytes; unsigned instances[2]; };
struct load { unsigned pid; unsigned long long time_us; unsigned sm, memory, encoder, decoder; };
struct pci { char legacy[16]; unsigned domain, bus, device, id, subsystem; char address[32]; };

static bool is_initialised;

#define GET(name, answer, ...) \
    int nvmlDeviceGet##name(long device, __VA_ARGS__) { return !is_initialised ? UNINITIALISED : device != DEVICE ? INVALID : (answer, 0); }

int nvmlInit_v2(void) { return is_initialised = true, 0; }
int nvmlDeviceGetCount_v2(unsigned *count) { return is_initialised ? (*count = 1, 0) : UNINITIALISED; }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *device) { return index ? INVALID : (*device = DEVICE, 0); }
int nvmlDeviceGetEnforcedPowerLimit(void) { return NOT_SUPPORTED; }
GET(Name, snprintf(name, room, "NVIDIA T4"), char *name, unsigned room)
GET(PciInfo_v3, (*info = (struct pci){ "0000:3B:00.0", 0, 0x3b, 0, 1, 1, "00000000:3B:00.0" }), struct pci *info)
GET(UtilizationRates, (rates[0] = 61, rates[1] = 17), unsigned *rates)
GET(MemoryInfo, (bytes[0] = 16ull << 30, bytes[1] = 15ull << 30, bytes[2] = 1 << 30), unsigned long long *bytes)
GET(PowerUsage, *milliwatts = 42500, unsigned *milliwatts)
GET(Temperature, *degrees = sensor ? 0 : 58, int sensor, unsigned *degrees)
GET(ClockInfo, *mhz = clock == 2 ? 5000 : 1590, int clock, unsigned *mhz)
GET(CurrentClocksThrottleReasons, *bits = 0x1 | 0x4, unsigned long long *bits)
GET(ComputeRunningProcesses_v3, (*all = (struct process){ 500, 300 << 20 }, *count = 1), unsigned *count, struct process *all)
GET(GraphicsRunningProcesses_v3, *count = 0, unsigned *count)
GET(ProcessUtilization, (*all = (struct load){ 500, since + 1, 55, 10, 0, 4 }, *count = 1), struct load *all, unsigned *count, unsigned long long since)
