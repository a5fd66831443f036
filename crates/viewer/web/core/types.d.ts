// What the server sends. Generated from the Rust by `UPDATE_TYPES=1 cargo test --workspace --test types`.

/**
 * What each route under `/api/` answers.
 */
export type Answers = { overview: Overview, findings: Array<Finding>, timeline: Array<TrackItems>, rows: Array<RowItems | null>, slice: SliceDetails | null, frame: ExplainedFrame | null, call: Call | null, calls: CallPage, functions: Array<FunctionCost>, flames: Array<Flame>, pipeline: DrawnPipeline | null,
/**
 * The replayer's JSON has no type in Rust, for these five.
 */
state: unknown, outline: unknown, pixel: unknown, mesh: unknown, preview: unknown, "state/file": string | null, thumbnails: Outcome<Thumbnails>, schema: Outcome<Array<[string, Array<string>]>>, sql: Outcome<SqlRows>, recording: Recording | null, control: Outcome<Steered>, gpus: Snapshot, sets: Sets, counters: SamplesResponse, };

/**
 * One bar of the chart of frame times: the worst of the consecutive frames that it stands for.
 */
export type Bar = { pid: number, frame: number, dur_ns: number, cause: Cause | null, };

export type Bin = { from_ns: number, to_ns: number, count: number, };

export type Burst = { pid: number,
/**
 * The times of its first drop or late buffer, and of its last.
 */
start_ns: number, end_ns: number, losses: Array<Loss>,
/**
 * How many buffers were noticeably late, whether or not they were then dropped.
 */
late: number, worst_late_ns: number | null, cause: BurstCause | null,
/**
 * For a stall: the function at the end of its chain of waits, and that one's stack, outermost first.
 */
function: string | null, stack: string | null, sentence: string, };

/**
 * The element to blame for a burst, and why.
 */
export type BurstCause = { "kind": "stall", element: number, tid: number, start_ns: number, dur_ns: number, } | { "kind": "overload", element: number, buffer_ns: number, thread_ns: number, interval_ns: number, } | { "kind": "slowest", element: number, buffer_ns: number, } | { "kind": "wait", element: number, buffer_ns: number, } | { "kind": "gap", element: number, };

export type CacheOutcome = "hit" | "miss" | "unused" | "unknown";

/**
 * A row of the `calls` table, and the call as text.
 */
export type Call = { id: number, pid: number, tid: number, api: string, name: string, frame: number | null,
/**
 * Its place on the timeline, which in a file with no times only puts it in order.
 */
start_ns: number, dur_ns: number | null, args: Record<string, unknown>, result: unknown, payload_bytes: number | null, structs: Record<string, unknown> | null, text: string,
/**
 * Debug names, by parameter and handle.
 */
labels: Record<string, Record<string, string>> | null, };

export type CallPage = {
/**
 * The length of the list, and the number of calls that match. Only a list by duration is shorter.
 */
rows: number, matches: number, stopped_at: number | null, offset: number, calls: Array<CallRow>, };

export type CallRow = { id: number, pid: number, tid: number, frame: number | null, frame_ns: number | null, frame_cause: Cause | null, start_ns: number, dur_ns: number | null, name: string, text: string, };

/**
 * One call, or a run of them.
 */
export type CallRun = { start_ns: number, end_ns: number, count: number,
/**
 * The time inside the calls.
 */
busy_ns: number,
/**
 * The longest call.
 */
call: number, function: number, };

export type CaptureSummary = { complete: boolean,
/**
 * A recorder is writing it, and the figures are those so far.
 */
still_recording: boolean, damage: Array<string>, calls: number, frames: number, apis: Array<string>, command: Array<string>, replayable: boolean, checked: boolean, follows_waits: boolean,
/**
 * False for another tool's file that holds no times.
 */
timed: boolean, duration_ns: number | null,
/**
 * The times that the report is narrowed to.
 */
span_ns: [number, number] | null,
/**
 * What a flight recorder saved of a longer run.
 */
window: Window | null, pauses: Array<Pause>,
/**
 * How much of the time that the report covers was in those.
 */
paused_ns: number,
/**
 * It has some frames of another capture, and its pauses stand for the others.
 */
trimmed: boolean,
/**
 * The recording was ended while the program ran on.
 */
detached: boolean,
/**
 * `CLOCK_MONOTONIC` at time 0.
 */
origin_monotonic_ns: number, file_bytes: number,
/**
 * How the program that `record` started ended.
 */
exit: Status | null, processes: Array<ProcessSummary>, surfaces: number, renderers: Array<string>,
/**
 * The other Vulkan layers that the calls went through.
 */
layers: Array<string>, };

export type Cause = "app-cpu" | "app-blocked" | "driver-cpu" | "shader-compile" | "upload" | "readback" | "gpu" | "present-wait" | "software-fallback" | "preempted" | "profiler" | "unknown";

export type ChainLink = { pid: number, tid: number, thread: string | null, process: string | null,
/**
 * Its time waiting for the next link or, for the last, in the frame's cause.
 */
ns: number, doing: string, start_ns: number, end_ns: number,
/**
 * The outermost first.
 */
stack: Array<StackFrame>, };

export type Change = {
/**
 * The means of the runs. For a time, and for slow frames, the slowest runs are left out.
 */
before: number, after: number,
/**
 * The 95% confidence interval of their difference.
 */
interval: [number, number] | null,
/**
 * It is unlikely to be noise, taken by itself.
 */
significant: boolean, regression: boolean, group: Group, name: string, measure: string, unit: string, };

export type Colour = string | number;

export type Comparison = { regression: boolean, verdict: string,
/**
 * The changes that explain it, the likeliest first.
 */
causes: Array<string>,
/**
 * What the reader should know of the runs.
 */
notes: Array<string>, runs: Sides,
/**
 * The changes have intervals.
 */
noise_measured: boolean,
/**
 * By group, and there the largest first.
 */
changes: Array<Change>, };

export type Compiled = {
/**
 * `pipeline`, `program`, `shader` or `shader-module`.
 */
kind: string,
/**
 * As `dump` shows it.
 */
handle: string | null, label: string | null,
/**
 * The first few, of `shader_count`.
 */
shaders: Array<CompiledShader>, shader_count: number,
/**
 * Only for Vulkan's pipelines.
 */
cache: CacheOutcome | null, };

export type CompiledShader = { stage: string | null,
/**
 * OpenGL's name for it.
 */
handle: string | null, label: string | null,
/**
 * Only Vulkan has a choice of them.
 */
entry_point: string | null, };

/**
 * A stretch in which the GPU ran one context, known by the hardware's own id.
 */
export type ContextRun = { start_ns: number, duration_ns: number, context: number, };

export type CounterSample = { start_ns: number, duration_ns: number,
/**
 * There are none for a stretch whose reports were lost.
 */
values: Array<number | null>, contexts: Array<ContextRun>, };

/**
 * The counters that each sample has.
 */
export type CounterSet = { device: string, name: string, counters: Array<Metric>, };

/**
 * The counters' totals over the whole capture.
 */
export type Counters = { device: string, set: string, reports: number, losses: number, reasons: { [key in string]: number }, totals: Array<Total>, };

/**
 * The sums over the runs of one label, by the clock of the thread that began and ended it.
 */
export type CpuRangeCost = { path: string, count: number, total_ns: number, worst_ns: number, };

/**
 * The last three add up to the first.
 */
export type CpuTotals = {
/**
 * Absent if the process's own clock was not read.
 */
process_ns: number | null, elements_ns: number,
/**
 * The time of threads that ran elements, while they were outside any: start-up, and the program's own
 * code.
 */
outside_ns: number,
/**
 * The time of threads that never ran an element, such as a driver's.
 */
other_threads_ns: number | null, };

export type DrawnPipeline = { svg: string, pipeline: Pipeline,
/**
 * The sentences that a report of the same span would have about it.
 */
verdict: string,
/**
 * The index of the element that limits throughput.
 */
limiter: number | null, };

export type DropReason = "late" | "qos" | "leak" | "lost";

/**
 * What one element cost. Elements that had the same path at different times count as one.
 */
export type ElementCost = { pid: number, path: string, name: string, factory: string | null, type: string | null, parent: number | null, is_bin: boolean,
/**
 * It is a source that keeps to real time, or a bin with one.
 */
is_live: boolean,
/**
 * It stands for elements with many paths, and has a `*` in its own.
 */
is_group: boolean,
/**
 * How many elements it stands for.
 */
instances: number, cpu_ns: number,
/**
 * Absent if worker threads were not followed.
 */
worker_cpu_ns: number | null,
/**
 * Its CPU time together with that of every element inside it.
 */
nested_cpu_ns: number,
/**
 * Its own time on threads other than workers, and how much of that it slept.
 */
wall_ns: number, asleep_ns: number, buffers_in: number, buffers_out: number, bytes_in: number, bytes_out: number,
/**
 * The time from a buffer's arrival to its departure, for those buffers that could be recognised as they
 * left.
 */
mean_transit_ns: number | null, worst_transit_ns: number | null,
/**
 * How many buffers it held, if it is a queue.
 */
mean_level: number | null, peak_level: number | null, dropped: number, late: number, worst_late_ns: number | null,
/**
 * The RTP packets that it missed.
 */
lost: number,
/**
 * The drops and losses, at any element, that it is blamed for.
 */
caused_drops: number, };

export type Evidence = { call: number, name: string,
/**
 * Whether the time lay in the program's own code after the call, and not in the call.
 */
after: boolean, dur_ns: number, text: string, caller: string | null, };

export type ExplainedFrame = { pid: number, tid: number, thread_name: string | null, surface: number, frame: number, start_ns: number, dur_ns: number | null, idle_ns: number,
/**
 * From the end of any pause. The frame is judged by this.
 */
active_ns: number | null, gpu_ns: number | null, calls: number, draws: number, first_call: number, last_call: number, slow: boolean, startup: boolean, phase: Phase, displayed_ns: number | null, dropped: boolean | null,
/**
 * That of the earliest input that it answers.
 */
input_latency_ns: number | null,
/**
 * For a frame that is not slow, the largest part of its time.
 */
cause: Cause,
/**
 * For a slow frame: the usual length of its neighbours, and what `cause` usually takes in them.
 */
typical_ns: number | null, usual_ns: number | null,
/**
 * How many surfaces the same stall held up.
 */
windows: number, time_ns: Times, sentence: string, summary: string,
/**
 * The function with the most samples, if the cause is `app-cpu` and there are any.
 */
busiest: HotFunction | null,
/**
 * What took longest to compile, if that is the cause.
 */
compiled: Compiled | null, advice: string,
/**
 * From the presenter to the thread that spent the time.
 */
chain: Array<ChainLink>,
/**
 * In order of time.
 */
path: Array<PathSegment>,
/**
 * The longest first.
 */
evidence: Array<Evidence>, cause_pid: number, cause_tid: number,
/**
 * The frame whose work it was: an earlier one, if the GPU was still busy with that.
 */
cause_frame: number, cause_stack: string | null, cause_detail: string | null, cause_range: string | null, };

/**
 * The totals of all elements of one kind.
 */
export type FactoryCost = {
/**
 * For an element that no factory made, this is its type.
 */
factory: string, instances: number, cpu_ns: number, buffers_in: number, buffers_out: number, dropped: number, };

export type Finding = { kind: string, severity: Severity, pid: number | null, frame: number | null, call: number | null, subject: string, count: number, message: string, advice: string,
/**
 * The time that the calls took, for waste.
 */
cost_ns: number | null,
/**
 * If it covers several calls, the ids of the first of them.
 */
calls: Array<number>,
/**
 * Where the program made one of them.
 */
caller: string | null, };

/**
 * One box of a flame graph. It lies on the last one before it whose depth is less.
 */
export type Flame = { depth: number, name: string, library: string,
/**
 * From the graph's left edge.
 */
offset_ns: number, cpu_ns: number, };

/**
 * The moment at which a slice's flow begins.
 */
export type FlowStart = { time_ns: number,
/**
 * Whether the flow leads to the slice's start, and not to its end.
 */
begins_slice: boolean, pid: number | null, tid: number | null, process: string | null, thread: string | null, };

export type FrameInDetail = { frame: ExplainedFrame,
/**
 * Those of the thread that presented it.
 */
calls: Array<CallRun>,
/**
 * Only the costliest.
 */
functions: Array<FunctionCost>,
/**
 * The time of all its functions.
 */
functions_ns: number, };

/**
 * One frame, or a run of them.
 */
export type FrameRun = { start_ns: number, end_ns: number, count: number,
/**
 * The rest is of the worst frame.
 */
frame: number, dur_ns: number | null, cause: Cause | null, };

/**
 * The times of the steady frames, without their pauses.
 */
export type FrameTimes = { frames: number, median_ns: number, p99_ns: number, worst_ns: number, mean_fps: number,
/**
 * The rate of the slowest hundredth of the frames.
 */
one_percent_low_fps: number, };

export type FunctionCost = { name: string, api: string, count: number,
/**
 * Absent in a file with no times.
 */
total_ns: number | null,
/**
 * These three are absent if no call returned.
 */
mean_ns: number | null, worst_ns: number | null, worst_call: number | null, };

export type FunctionName = { name: string,
/**
 * The cause that its time usually has.
 */
cause: Cause | null,
/**
 * Whether "Next draw" stops at it.
 */
is_draw: boolean, };

export type Gpu = { card: string, driver: string,
/**
 * The PCI vendor and device ids, or the product's name.
 */
model: string | null, pci_address: string | null,
/**
 * A suspended GPU's sensors are left alone, since reading them would wake it.
 */
is_suspended: boolean,
/**
 * [`unit_of`](crate::unit_of) gives the unit of each value.
 */
sensors: { [key in string]: number }, throttled_by: Array<string>, };

/**
 * A section of a comparison.
 */
export type Group = "frames" | "run" | "slow-frames" | "causes" | "ranges" | "functions" | "samples" | "elements" | "counters";

/**
 * A function and its self time. Its `file` and `line` are where most of that time went.
 */
export type HotFunction = { function: string | null, library: string, file: string | null, line: number | null, cpu_ns: number, };

/**
 * How often CUDA's sampler found a kernel at one line, for one reason.
 */
export type KernelSamples = { pid: number, kernel: string, file: string | null, line: number | null, reason: string, samples: number, };

export type Latency = { count: number, median_ns: number, p99_ns: number, worst_ns: number, };

export type LatencyPart = { element: number, mean_ns: number, };

export type LibraryCost = { library: string, cpu_ns: number, };

export type Limiter = { name: string, evidence: string, };

/**
 * What passed between two pads in one format.
 */
export type LinkFlow = { from: number | null, from_pad: string | null,
/**
 * Absent if the pad was not linked.
 */
to: number | null, to_pad: string | null, caps: string | null, buffers: number, bytes: number,
/**
 * The rates are those between the link's first transfer and its last.
 */
buffers_per_second: number | null, bytes_per_second: number | null, };

/**
 * How the timeline shows a slice, and where a click on it leads.
 */
export type Look = { colour: Colour, is_pale: boolean,
/**
 * For when its label does not fit.
 */
short_label: string | null,
/**
 * Follows its duration in a tooltip, as in "on the GPU".
 */
place: string | null,
/**
 * The tooltip's second line.
 */
note: string | null,
/**
 * The call that a click selects.
 */
call: number | null, };

/**
 * Buffers that one element dropped, or packets that it missed.
 */
export type Loss = { element: number, reason: DropReason, count: number, };

export type Measured = { passes: number,
/**
 * The metrics that were asked for.
 */
metrics: Array<Metric>,
/**
 * The metrics of the sub-units that came with them.
 */
parts: Array<Metric>,
/**
 * Each range comes before those inside it.
 */
ranges: Array<MeasuredPath>,
/**
 * How many frames the totals are a mean of.
 */
frames: number, };

export type MeasuredPath = { path: string,
/**
 * The part of the path that its parent in the tree lacks.
 */
name: string, depth: number, kind: string, runs: number,
/**
 * By metric: the mean over the runs that have a value.
 */
values: { [key in string]: number },
/**
 * For each metric that no run has a value of, the reason.
 */
unavailable: { [key in string]: string },
/**
 * The limiter of most of the runs.
 */
limiter: Limiter | null,
/**
 * The time of all its runs in a frame, as a mean over the frames. With no frames, the time of all its runs.
 */
total_ns: number | null,
/**
 * That total as a part of the frame's, where 1 is all of it.
 */
share: number | null,
/**
 * Ranges that first ran earlier have lower numbers.
 */
order: number,
/**
 * For a single draw, the call of its slowest run.
 */
call: number | null, };

/**
 * What a metric's name stands for.
 */
export type Metric = { name: string, unit: string, description: string,
/**
 * `work`, `timing`, `activity` or `throughput`.
 */
category: string,
/**
 * Whether the values of several ranges may be added.
 */
sums: boolean,
/**
 * For a unit's throughput, the sub-units of which it is the highest.
 */
parts: Array<string>,
/**
 * The most that it can be, in a second if it sums.
 */
most?: number | null, };

/**
 * A mistake in a query, or a replay that fails, is an answer like any other and not a failure of the request.
 */
export type Outcome<T> = T | { error: string, };

/**
 * What the page needs before it can draw anything.
 */
export type Overview = {
/**
 * The file's folder is left out, since the page may be shared.
 */
file: string, report: Report, start_ns: number, end_ns: number, bars: Array<Bar>,
/**
 * The frame time that those bars are held to, if there is one.
 */
pace_ns: number | null,
/**
 * A chart for each window, if there are several. The one with most frames is first.
 */
windows: Array<WindowChart>, histogram: Array<Bin>, tracks: Array<TrackHeading>,
/**
 * By the function's number, of which some are unused.
 */
functions: Array<FunctionName | null>,
/**
 * The names of a pipeline's elements, by their ids.
 */
elements: { [key in number]: string },
/**
 * Whether the findings of waste were left for `/api/findings`.
 */
has_more_findings: boolean,
/**
 * Whether a replay can show the state at a call.
 */
has_state: boolean, rows: Array<RowHeading>,
/**
 * The comparison that the capture was part of.
 */
diff: Comparison | null, };

export type PaceLimiter = "display" | "frame-limiter" | "gpu" | "cpu" | "driver" | "blocked" | "idle" | "unknown";

/**
 * Each figure is absent if the capture does not tell.
 */
export type PaceSummary = {
/**
 * The frame time that `--target-fps` gave.
 */
target_ns: number | null,
/**
 * The frame time to which the display or a frame limiter holds most frames.
 */
period_ns: number | null, refresh_ns: number | null, present_mode: string | null, swap_interval: number | null,
/**
 * These two count the steady frames.
 */
displayed_frames: number | null, dropped_frames: number | null, present_to_display: Latency | null,
/**
 * From an input's arrival to the end of the present that answers it.
 */
input_latency: Latency | null, input_to_display: Latency | null, };

/**
 * One element's share of a stream.
 */
export type Part = { element: number, cpu_ns: number, busy_ns: number, asleep_ns: number, };

export type PathSegment = { pid: number, tid: number, start_ns: number, end_ns: number, cause: Cause, };

/**
 * A time in which the program ran, and nothing was recorded.
 */
export type Pause = { from_ns: number,
/**
 * Absent if the recording has not been started again.
 */
till_ns: number | null, };

export type Phase = "startup" | "loading" | "steady";

export type Pipeline = {
/**
 * The elements in the order in which they were made. Everything else names an element by its index here.
 */
elements: Array<ElementCost>, links: Array<LinkFlow>,
/**
 * The busiest first.
 */
streams: Array<Stream>, cpu: CpuTotals,
/**
 * From the first thing that an element did to the last.
 */
duration_ns: number,
/**
 * The longest first.
 */
latencies: Array<SinkLatency>,
/**
 * All buffers that were dropped and packets that were lost.
 */
dropped: number,
/**
 * All buffers that were noticeably late.
 */
late: number, burst_count: number,
/**
 * The worst, in order of time.
 */
bursts: Array<Burst>,
/**
 * The long stalls that began no burst, or that never ended. The longest first.
 */
stalls: Array<Stall>,
/**
 * The costliest first.
 */
factories: Array<FactoryCost>, };

/**
 * One value of a counter, or a run of them.
 */
export type PointItem = { start_ns: number, end_ns: number, count: number,
/**
 * The mean, the least and the most of those that have a value.
 */
value: number | null, least: number | null, most: number | null,
/**
 * How many have none.
 */
lost: number, };

/**
 * One process's use of one GPU.
 */
export type Process = { pid: number, name: string, card: string,
/**
 * Each engine's load as a percentage of time. An engine has none until its second reading.
 */
engines: { [key in string]: number },
/**
 * Each engine's load as a percentage of the cycles at its highest clock, where the driver tells that.
 */
of_peak: { [key in string]: number },
/**
 * Bytes in each region of memory. A buffer that is shared counts in each process.
 */
memory: { [key in string]: number }, };

export type ProcessSummary = { pid: number, name: string | null, };

/**
 * Self time by library and by function, the costliest first. Code has the self time of the samples in which
 * it was innermost.
 */
export type Profile = { cpu_ns: number, libraries: Array<LibraryCost>, functions: Array<HotFunction>, };

export type ProgramCost = {
/**
 * The GL name of the shader program. The fixed-function pipeline is program 0.
 */
program: number, draws: number, cpu_ns: number, gpu_ns: number,
/**
 * Absent if the pixels of any of the draws could not be counted.
 */
pixels: number | null, };

/**
 * The sums over those runs of one path that have a GPU time.
 */
export type RangeCost = { path: string, count: number, draws: number, gpu_total_ns: number, gpu_worst_ns: number, };

/**
 * A recording that the server follows.
 */
export type Recording = { state: RecordingState, end_ns: number,
/**
 * What to give any other route as `part`.
 */
part: number, pauses: Array<Pause>,
/**
 * The rest is of the whole run so far. Each bar stands for `bar_ns` of it.
 */
bars: Array<RunBar>, bar_ns: number, frames: number, slow_frames: number, };

export type RecordingState = "recording" | "paused" | "ended";

export type Report = { capture: CaptureSummary, verdict: string,
/**
 * Absent if there is no frame after start-up.
 */
frame_times: FrameTimes | null, typical_frame: TypicalFrame | null, pace: PaceSummary,
/**
 * The time in which the program had nothing to draw, between its frames.
 */
idle_ns: number, slow_frame_count: number,
/**
 * This is less than `slow_frame_count` if one stall held up several surfaces.
 */
stall_count: number,
/**
 * A frame for each of the worst stalls, in order of time.
 */
slow_frames: Array<ExplainedFrame>, startup_frame_count: number, startup_ns: number, startup_frames: Array<ExplainedFrame>,
/**
 * Those of loading screens, and the first of each swapchain that was made again.
 */
loading_frame_count: number, loading_ns: number, functions: Array<FunctionCost>,
/**
 * The costliest labels and passes on the GPU.
 */
ranges: Array<RangeCost>,
/**
 * The costliest ranges that have no GPU work, such as the SDK's.
 */
cpu_ranges: Array<CpuRangeCost>,
/**
 * The costliest shader programs, which only a profile has.
 */
programs: Array<ProgramCost>, measured: Measured | null, counters: Counters | null,
/**
 * Where CUDA kernels were sampled, the most frequent line first.
 */
kernel_samples: Array<KernelSamples>, pipeline: Pipeline | null,
/**
 * cairo's surfaces, the costliest first.
 */
surfaces: Array<SurfaceCost>, samples: Profile | null, requirements: Requirements | null, findings: Array<Finding>, };

export type Requirements = {
/**
 * By `gl`, `gles`, `glx` or `egl`: a version such as `3.3`.
 */
versions: { [key in string]: string }, extensions: Array<string>, };

/**
 * A row of a declared track.
 */
export type RowHeading = { row: number, title: string,
/**
 * What one of its events is called.
 */
noun: string,
/**
 * Only a counter has one.
 */
unit: string | null, lane: number, lanes: number, pid: number | null, tid: number | null, process: string | null, thread: string | null, };

export type RowItems = Array<SliceItem> | Array<PointItem>;

/**
 * The worst of the frames that began in one stretch of time.
 */
export type RunBar = { start_ns: number, pid: number, frame: number, dur_ns: number, cause: Cause | null, };

export type SamplesResponse = {
/**
 * Only the first response has the set. It may have more counters than were asked for.
 */
set: CounterSet | null, samples: Array<CounterSample>, until_ns: number, };

/**
 * The sets of counters that a GPU offers.
 */
export type Sets = {
/**
 * The sensors come first.
 */
sets: Array<CounterSet>,
/**
 * Why Intel's sets are missing from the list.
 */
refusal: string | null, };

export type Severity = "error" | "warning" | "note";

export type Sides = { before: number, after: number, };

/**
 * The latency from one source to one sink.
 */
export type SinkLatency = { source: number, sink: number,
/**
 * How many of the source's buffers were followed to the sink.
 */
buffers: number, mean_ns: number, median_ns: number, p99_ns: number, worst_ns: number,
/**
 * What the pipeline told the sink to allow for. It is 0 if the pipeline or the sink is not live.
 */
declared_ns: number | null,
/**
 * The elements on the way, in order. Their times add up to the mean.
 */
parts: Array<LatencyPart>, };

export type SliceDetails = { title: string, label: string, start_ns: number, dur_ns: number, columns: Record<string, string | number | null>, flow_name: string | null, flow: FlowStart | null,
/**
 * The outermost first.
 */
stack: Array<StackFrame>, variable: string | null, pid: number | null, tid: number | null, process: string | null, thread: string | null, };

/**
 * One slice, or a run of them.
 */
export type SliceItem = { start_ns: number, end_ns: number, count: number,
/**
 * The time inside the slices.
 */
busy_ns: number,
/**
 * The rest is of the longest.
 */
dur_ns: number,
/**
 * Its place in its row, if it has details to show.
 */
slice: number | null, label: string, look: Look,
/**
 * A run has none.
 */
flow: FlowStart | null, };

export type Snapshot = { time_ns: number, gpus: Array<Gpu>,
/**
 * The busiest process comes first.
 */
processes: Array<Process>,
/**
 * How many processes belong to other users. Their use is missing from the engines' sums.
 */
hidden_processes: number, };

export type SqlRows = { columns: Array<string>, rows: Array<Array<string | number | null>>,
/**
 * There were more than a page can show.
 */
truncated: boolean, };

export type StackFrame = { function: string | null, library: string, file: string | null, line: number | null, text: string, };

/**
 * An element kept a streaming thread for far longer than it usually does.
 */
export type Stall = { element: number, pid: number, tid: number, start_ns: number, dur_ns: number,
/**
 * False if it was still going on when the recording stopped.
 */
has_ended: boolean, sentence: string, };

/**
 * What is embedded in the HTML report.
 */
export type Standalone = { overview: Overview, details: Array<FrameInDetail>,
/**
 * The pipeline, if there is one.
 */
svg: string | null, };

export type Status = { "code": number } | { "signal": number };

/**
 * What came of steering the recorder.
 */
export type Steered = {
/**
 * The file that `save` wrote.
 */
saved: string | null, };

/**
 * A streaming thread, for as long as it ran one element's task.
 */
export type Stream = { pid: number, tid: number,
/**
 * The element whose task it ran. It is absent for a thread of the program's own.
 */
owner: number | null, duration_ns: number, cpu_ns: number,
/**
 * Its time less its waits for data, for room and for the clock.
 */
busy_ns: number,
/**
 * The elements that it ran, the busiest first.
 */
parts: Array<Part>, };

/**
 * All of a process's surfaces of one back end and size.
 */
export type SurfaceCost = { pid: number, backend: string,
/**
 * The size is absent if the surfaces have no bounds.
 */
width: number | null, height: number | null, contexts: number, calls: number, draws: number, total_ns: number,
/**
 * The part of the total that pixman took, for surfaces other than images.
 */
fallback_ns: number, };

export type ThreadShare = { pid: number, tid: number, thread: string | null, time_ns: Times, };

export type Thumbnail = { frame: number,
/**
 * In base 64.
 */
png: string, };

export type Thumbnails = { frames: Array<Thumbnail>, };

/**
 * Nanoseconds by cause.
 */
export type Times = Record<string, number>;

export type Total = { value: number | null, name: string, unit: string, description: string,
/**
 * `work`, `timing`, `activity` or `throughput`.
 */
category: string,
/**
 * Whether the values of several ranges may be added.
 */
sums: boolean,
/**
 * For a unit's throughput, the sub-units of which it is the highest.
 */
parts: Array<string>,
/**
 * The most that it can be, in a second if it sums.
 */
most?: number | null, };

export type TrackHeading = { kind: TrackKind, name: string,
/**
 * What one of its events is called.
 */
noun: string,
/**
 * A track belongs either to a process or to a GPU.
 */
pid?: number, device?: string,
/**
 * The thread whose calls it shows.
 */
tid?: number,
/**
 * The thread beside whose calls it stands.
 */
thread?: number,
/**
 * Only a counter has one.
 */
unit?: string, };

export type TrackItems = Array<FrameRun> | Array<CallRun> | RowItems;

export type TrackKind = "frames" | "calls" | "elements" | "ranges" | "contexts" | "counter" | "drops";

/**
 * The mean of the steady frames that do not stand out.
 */
export type TypicalFrame = { dur_ns: number, calls: number, draws: number,
/**
 * The time along the critical path, by cause.
 */
time_ns: Times,
/**
 * The parts of that time which the presenter waited for other threads to do, the largest first.
 */
other_threads: Array<ThreadShare>,
/**
 * Absent unless most of those frames have a GPU time.
 */
gpu_ns: number | null, limiter: PaceLimiter,
/**
 * Under the display or a frame limiter: how much longer the work could take before the rate fell.
 */
spare_ns: number | null, };

/**
 * The part of a longer run that a flight recorder saved.
 */
export type Window = { from_ns: number, till_ns: number,
/**
 * Completes "saved for …".
 */
reason: string, };

export type WindowChart = { title: string, bars: Array<Bar>, pace_ns: number | null, limiter: PaceLimiter, };
