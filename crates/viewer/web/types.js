// What the server sends. Times are nanoseconds.

/**
 * @typedef {{call: number, name: string, after: boolean, dur_ns: number, text: string}} Evidence
 * @typedef {Record<string, number>} Times By cause, the largest first.
 * @typedef {{pid: number, tid: number, thread_name: string | null, frame: number, start_ns: number,
 *   dur_ns: number | null, gpu_ns: number | null, calls: number, draws: number, first_call: number, last_call: number,
 *   slow: boolean, startup: boolean, cause: string, typical_ns: number | null, time_ns: Times,
 *   summary: string, advice: string, evidence: Evidence[], sentence: string, chain: ChainLink[], path: Stretch[],
 *   cause_frame: number | null, cause_detail: string | null, windows: number}} Frame
 * @typedef {{function: string | null, library: string, file: string | null, line: number | null,
 *   text: string}} StackFrame
 * @typedef {{pid?: number | null, tid?: number | null}} Owner A thread, a whole process or the machine.
 * @typedef {{pid: number | null, tid: number | null, process: string | null, thread: string | null}} NamedOwner
 * @typedef {NamedOwner & {ns: number, doing: string, start_ns: number, end_ns: number,
 *   stack: StackFrame[]}} ChainLink
 * @typedef {{pid: number, tid: number, start_ns: number, end_ns: number, cause: string}} Stretch
 * @typedef {NamedOwner & {row: number, title: string, unit: string | null, lane: number,
 *   lanes: number}} Heading A row of a declared track.
 * @typedef {NamedOwner & {time_ns: number}} FlowStart
 * @typedef {NamedOwner & {title: string, label: string, start_ns: number, dur_ns: number,
 *   columns: Record<string, string | number | null>, flow_name: string | null, flow: FlowStart | null,
 *   stack: StackFrame[], variable: string | null}} SliceDetails
 * @typedef {{name: string, api: string, count: number, total_ns: number, mean_ns: number | null,
 *   worst_ns: number | null, worst_call: number | null}} FunctionCost
 * @typedef {{kind: string, severity: string, pid: number | null, frame: number | null, call: number | null,
 *   subject: string, count: number, message: string, advice: string}} Finding
 * @typedef {{complete: boolean, damage: string[], calls: number, frames: number, command: string[],
 *   apis: string[], replayable: boolean, timed: boolean, duration_ns: number | null, processes: {pid: number, name: string | null}[], renderers: string[]}} Capture
 * @typedef {{frames: number, median_ns: number, p99_ns: number, worst_ns: number, mean_fps: number,
 *   one_percent_low_fps: number}} FrameTimes
 * @typedef {{capture: Capture, verdict: string, samples: object | null, measured: Measured | null, frame_times: FrameTimes | null,
 *   typical_frame: {dur_ns: number, calls: number, draws: number, time_ns: Times} | null,
 *   slow_frame_count: number, slow_frames: Frame[], startup_frame_count: number, startup_frames: Frame[],
 *   functions: FunctionCost[], pipeline: Pipeline | null, counters: Counters | null, findings: Finding[]}} Report
 * @typedef {{name: string, path: string, cpu_ns: number, worker_cpu_ns: number | null, wall_ns: number,
 *   buffers_in: number, buffers_out: number, mean_transit_ns: number | null, worst_transit_ns: number | null,
 *   mean_level: number | null, peak_level: number | null, dropped: number, late: number}} ElementCost
 * @typedef {{from: number | null, to: number | null, caps: string | null, buffers: number, bytes: number,
 *   buffers_per_second: number | null}} LinkFlow
 * @typedef {{tid: number, owner: number | null, duration_ns: number, cpu_ns: number, busy_ns: number,
 *   parts: {element: number, busy_ns: number}[]}} Stream
 * @typedef {{elements: ElementCost[], links: LinkFlow[], streams: Stream[], duration_ns: number,
 *   cpu: {process_ns: number | null, elements_ns: number, outside_ns: number,
 *   other_threads_ns: number | null}}} Pipeline
 * @typedef {{name: string, unit: string, description: string, parts: string[]}} Metric
 * @typedef {{path: string, name: string, depth: number, runs: number, values: Record<string, number>,
 *   unavailable: Record<string, string>, limiter: {name: string, evidence: string} | null}} MeasuredPath
 * @typedef {{device: string, set: string, reports: number, totals: (Metric & {value: number | null})[]}} Counters
 * @typedef {{group: string, name: string, measure: string, unit: string, before: number, after: number,
 *   interval: [number, number] | null, significant: boolean, regression: boolean}} Change
 * @typedef {{verdict: string, regression: boolean, causes: string[], notes: string[], changes: Change[],
 *   runs: {before: number, after: number}}} Comparison
 * @typedef {{passes: number, metrics: Metric[], parts: Metric[], ranges: MeasuredPath[]}} Measured
 * @typedef {{pid: number, frame: number, dur_ns: number, cause: string | null}} Bar
 * @typedef {{from_ns: number, to_ns: number, count: number}} Bin
 * @typedef {{kind: string, pid?: number, device?: string, tid?: number, thread?: number, name: string,
 *   unit?: string}} Track
 * @typedef {{name: string, cause: string | null}} FunctionName
 * @typedef {{file: string, report: Report, diff?: Comparison, has_more_findings?: boolean,
 *   start_ns: number, end_ns: number,
 *   bars: Bar[], histogram: Bin[], tracks: Track[], rows?: Heading[],
 *   functions: FunctionName[], elements: Record<number, string>}} Overview
 * @typedef {{start_ns: number, end_ns: number, count: number}} Item One thing on a track, or a run of them.
 * @typedef {Item & {busy_ns: number, call: number, function: number}} CallItem
 * @typedef {Item & {path: string, dur_ns: number, draws: number, tid: number, cpu_start_ns: number,
 *   first_call: number, on_gpu: boolean}} RangeItem
 * @typedef {Item & {value: number | null, least: number | null, most: number | null, lost: number}} CounterItem
 * @typedef {Item & {busy_ns: number, slice: number, dur_ns: number, label: string,
 *   flow: FlowStart | null}} SliceItem
 * @typedef {Item & {value: number, least: number, most: number}} PointItem
 * @typedef {Item & {context: number, dur_ns: number}} ContextItem
 * @typedef {Item & {element: number, activity: string, dur_ns: number}} TurnItem
 * @typedef {Item & {frame: number, dur_ns: number | null, cause: string | null}} FrameItem
 * @typedef {{id: number, pid: number, tid: number, api: string, name: string, frame: number | null,
 *   start_ns: number, dur_ns: number | null, args: Record<string, unknown>, result: unknown,
 *   payload_bytes: number | null, text: string}} Call
 * @typedef {{id: number, pid: number, tid: number, frame: number | null, frame_ns: number | null,
 *   frame_cause: string | null, start_ns: number, dur_ns: number | null, name: string, text: string}} CallRow
 * @typedef {{rows: number, matches: number, stopped_at: number | null, offset: number,
 *   calls: CallRow[]}} CallPage
 * @typedef {{width: number, height: number, depth: number, format: string, channels?: number,
 *   file?: string, values_file?: string, unavailable?: string}} Picture
 * @typedef {{parameters: Record<string, unknown>, uniforms: Record<string, unknown>,
 *   buffers: Record<string, unknown>, shaders: Record<string, string>, textures: Record<string, Picture>,
 *   framebuffer: Record<string, Picture>, since?: number, changes?: {path: string[], before: unknown}[],
 *   error?: string}} GlState
 */

/**
 * How a piece of the page leads to evidence. The viewer and the stand-alone report do it differently.
 * @typedef {object} Links
 * @property {(pid: number, frame: number) => string | null} frame The address, if there is one.
 * @property {(call: number, within?: {pid: number, frame: number}) => string | null} call
 * @property {string} [pipeline]
 * @property {{get: () => number | null, set: (place: number | null) => void}} [openLink] Remembers which link
 *   of the selected frame's chain is open.
 */

/**
 * One tab of the viewer.
 * @typedef {object} View
 * @property {HTMLElement} element
 * @property {() => void} update Called whenever the view is shown or the state changes.
 * @property {(event: KeyboardEvent) => boolean} [key] Returns whether it took the key.
 */

export {};
