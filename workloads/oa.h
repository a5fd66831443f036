/* Intel's chips and their OA reports, for made-up recordings and a made-up kernel. */
#ifndef OA_H
#define OA_H

#include "common.h"

enum { OA_REPORT = 1, OA_REPORT_LOST, OA_BUFFER_LOST, LONGEST_REPORT = 576, TOPOLOGY_BYTES = 48 };

struct chip {
    const char *name;
    uint32_t id, hz, format, subslices, units;
    bool is_xe;
};

static inline struct chip chip_named(const char *name)
{
    static const struct chip chips[] = {
        { "hsw", 0x0412, 12500000, 5, 2, 10, false },     { "sklgt2", 0x1912, 12000000, 10, 3, 8, false },
        { "icl", 0x8a52, 19200000, 10, 8, 8, false },     { "tglgt2", 0x9a49, 19200000, 10, 6, 16, false },
        { "tglgt2-xe", 0x9a49, 19200000, 4, 6, 16, true }, { "bmg", 0xe20b, 19200000, 11, 8, 8, true },
    };
    for (size_t i = 0; i < COUNT_OF(chips); i++)
        if (same_text(name, chips[i].name)) return chips[i];
    require(false, "the chip is known");
    return chips[0];
}

/* i915's block, for one slice. */
static inline void put_topology(uint8_t block[TOPOLOGY_BYTES], struct chip chip)
{
    uint16_t stride = (chip.units + 7) / 8, head[] = { 0, 1, chip.subslices, chip.units, 1, 1, 2, stride }, mask = (1 << chip.units) - 1;
    memset(block, 0, TOPOLOGY_BYTES);
    memcpy(block, head, sizeof head);
    block[16] = 1, block[17] = (1 << chip.subslices) - 1;
    for (uint32_t i = 0; i < chip.subslices; i++) memcpy(block + 18 + i * stride, &mask, stride);
}

/* `counters` has the banks A, B and C at 0, 48 and 56. Returns the report's size. */
static inline size_t put_report(void *out, struct chip chip, uint64_t ticks, uint64_t clocks, uint32_t context, const uint64_t counters[64])
{
    static uint32_t last_context;
    const uint32_t id = (context == last_context || !last_context ? 1 << 19 : 1 << 22) | 1 << 16;
    last_context = context;
    if (chip.format == 11) {
        uint64_t report[LONGEST_REPORT / 8] = { id, ticks, context, clocks };
        memcpy(report + 4, counters, 64 * 8);
        return memcpy(out, report, sizeof report), sizeof report;
    }
    uint32_t report[64] = { id, ticks, context, clocks };
    for (int i = 0; i < (chip.format == 5 ? 45 : 36); i++) report[(chip.format == 5 ? 3 : 4) + i] = counters[i];
    for (int i = 0; i < 32 && chip.format != 5; i++) ((uint8_t *)report)[160 + i] = counters[i] >> 32;
    for (int i = 48; i < 64; i++) report[i] = counters[i];
    return memcpy(out, report, sizeof report), sizeof report;
}

#endif
