/* Writes a made-up recording of i915-perf-recorder's or xe-perf-recorder's. Every counter begins just short
 * of a wrap, and goes up by random steps. */
#include "oa.h"

enum { CONTEXT = 0x10, MOST_MHZ = 1300 };

static FILE *out;

static void put_record(uint32_t kind, const void *payload, size_t size)
{
    uint32_t header[] = { kind, (8 + size) << 16 };
    require(fwrite(header, 8, 1, out) == 1 && fwrite(payload, 1, size, out) == size, "the file is written");
}

int main(int count, char **words)
{
    if (count < 6) usage("FILE CHIP SET REPORTS MICROSECONDS [REPORTS_OF_A_CONTEXT [LOST_AT]]");
    const struct chip chip = chip_named(words[2]);
    const long reports = parse_number(words[4], 1), turn = count > 6 ? parse_number(words[6], 1) : reports, lost_at = count > 7 ? parse_number(words[7], 1) : -1;
    const uint64_t step = parse_number(words[5], 1) * chip.hz / 1000000, first_kind = chip.is_xe ? 4 : 0x10000;
    require((out = fopen(words[1], "w")), "the file can be made");

    uint32_t device[84] = { chip.hz, 0, chip.id, 1, 300000000, MOST_MHZ * 1000000, 0, 0, chip.format };
    uint8_t bytes[LONGEST_REPORT];
    snprintf((char *)(device + 9), 256, "%s", words[3]);
    put_record(first_kind, (uint64_t[]){ 1 }, 8);
    put_record(first_kind + 1, device, sizeof device);
    put_topology(bytes, chip), put_record(first_kind + 2, bytes, TOPOLOGY_BYTES);

    uint64_t seed = 1, start = (UINT64_C(7) << 32) - 5 * step, ticks = start, clocks = -step, counters[64], sums[3] = { 0 };
    for (int i = 0; i < 64; i++) counters[i] = -step;
#define CORRELATE(now) put_record(first_kind + 3, (uint64_t[]){ 1000000000 + ((now) - start) * (1e9 / chip.hz), now }, 16)
    CORRELATE(ticks);
    for (long report = 0; report < reports; report++) {
        uint64_t more = step * random_between(&seed, 900, MOST_MHZ) * 1000000 / chip.hz, before = counters[0];
        if (report == lost_at) put_record(OA_BUFFER_LOST, "", 0), ticks += 20 * step;
        ticks += step, clocks += more;
        for (int i = 0; i < 64; i++) counters[i] += more * random_between(&seed, 2000 - 20 * i, 2500 - 20 * i) / 2500;
        if (report > 0 && report != lost_at) sums[0] += step, sums[1] += more, sums[2] += counters[0] - before;
        put_record(OA_REPORT, bytes, put_report(bytes, chip, ticks, clocks, CONTEXT + report / turn % 3, counters));
        /* Debian's reader aborts if a wrap lies between the pairs round the first report. */
        if (report == 0) CORRELATE(ticks + step / 2);
    }
    CORRELATE(ticks + step);
    require(fclose(out) == 0, "the file is written");
    printf("ticks=%" PRIu64 " clocks=%" PRIu64 " a0=%" PRIu64 "\n", sums[0], sums[1], sums[2]);
}
