//! The probe finds every call, however the program behaves, and changes nothing.

use crate::support::{FRAMELIGHT, Lab, run};
use serde_json::json;

fn records_unchanged(lab: &Lab, program: &[&str]) {
    let alone = lab.run(program).exits(0);
    assert_eq!(lab.record(program).exits(0).out, alone.out);
    lab.assert_counts_to(alone.printed("uniform1f").parse().unwrap());
}

fn survives(source: &str) -> Lab {
    let lab = Lab::new();
    records_unchanged(&lab, &[&lab.compile_gl(source)]);
    lab
}

const UNIFORMS: &str = "SELECT count(*) FROM calls WHERE name = 'glUniform1f'";

#[test]
fn calls_are_found_when_linked_looked_up_or_opened() {
    let lab = Lab::new();
    let loading = lab.workload("loading");
    lab.workload("loading_dlopen");
    for way in ["linked", "egl-proc", "dlopen"] {
        assert_eq!(lab.record(&[&loading, way]).exits(0).out, lab.run(&[&loading, way]).out);
        assert_eq!((lab.number(UNIFORMS), lab.number("SELECT count(*) FROM frames")), (500, 5), "{way}");
    }
}

#[test]
fn closing_all_descriptors_loses_nothing() {
    survives("close_descriptors.c");
}

#[test]
fn clearing_the_environment_loses_nothing() {
    survives("clear_environment.c");
}

#[test]
fn thousands_of_short_threads_keep_their_order() {
    survives("short_threads.c");
}

#[test]
fn signal_handlers_and_errno_are_left_alone() {
    survives("signal_handlers.c");
}

#[test]
fn pointers_that_the_driver_ignores_are_not_followed() {
    let lab = survives("wild_pointers.c");
    assert_eq!(lab.rows("SELECT json_array_length(args, '$.value.start'), args ->> '$.value.bytes' FROM calls WHERE name = 'glUniform1fv'"), json!([[1, 4000]]));
}

#[test]
fn recording_goes_on_after_a_longjmp_out_of_the_driver() {
    let lab = survives("jump_out.c");
    assert_eq!(lab.rows("SELECT args ->> 'cap' FROM calls WHERE dur_ns IS NULL"), json!([[0xbad]]));
}

#[test]
fn a_plugin_that_is_closed_and_loaded_elsewhere_is_followed() {
    let lab = Lab::new();
    let plugin = lab.compile("plugin.c", &["-shared", "-fPIC", "-fno-optimize-sibling-calls", "-lOpenGL"]);
    records_unchanged(&lab, &[&lab.compile("plugin_host.c", &["-ldl"]), &plugin]);
}

#[test]
fn address_sanitizer_has_nothing_to_say() {
    let mut lab = Lab::new();
    // Mesa's own leaks are not the point.
    lab.set("ASAN_OPTIONS", "detect_leaks=0");
    let [loading, _] =
        ["loading", "loading_dlopen"].map(|name| lab.workload_with(name, "-fsanitize=address"));
    for way in ["linked", "dlopen"] {
        assert_eq!(lab.record(&[&loading, way]).exits(0).out, lab.run(&[&loading, way]).exits(0).out);
        assert_eq!(lab.number(UNIFORMS), 500);
    }
}

#[test]
fn another_preloaded_library_still_works_and_its_own_calls_are_not_rows() {
    let lab = Lab::new();
    let overlay = lab.compile("overlay.c", &["-shared", "-fPIC", "-lOpenGL"]);
    let ran = run(lab.recorder(&[&lab.workload("loading"), "linked"]).env("LD_PRELOAD", overlay)).exits(0);
    assert!(ran.out.contains("overlay uniforms=500 swaps=5"), "{}", ran.out);
    assert_eq!((lab.number(UNIFORMS), lab.number("SELECT count(*) FROM frames")), (500, 5));
    assert_eq!(lab.number("SELECT count(*) FROM calls WHERE name = 'glIsEnabled'"), 0);
}

#[test]
fn two_threads_at_once_get_ids_in_order_of_entry() {
    let lab = Lab::new();
    let ran = lab.record(&[&lab.workload("threads"), "100000", "2"]).exits(0);
    assert_eq!(lab.number(UNIFORMS).to_string(), ran.printed("uniform1f"));
    let disorder =
        "SELECT count(*) FROM (SELECT id - lag(id) OVER w AS step, start_ns - lag(start_ns) OVER w AS wait
        FROM calls WINDOW w AS (ORDER BY id)) WHERE step != 1 OR wait < 0";
    assert_eq!(lab.number(disorder), 0);
    assert_eq!(lab.rows("SELECT count(*) FROM frames GROUP BY surface"), json!([[100], [100]]));
    assert_eq!(
        lab.rows("SELECT frame, calls, draws, api_ns FROM frames"),
        lab.rows("SELECT frame, count(*), sum(name = 'glDrawArrays'), sum(dur_ns) FROM calls WHERE frame NOT NULL GROUP BY frame")
    );
}

#[test]
fn the_probe_goes_elsewhere_when_the_cache_will_not_do() {
    let mut lab = Lab::new();
    let loading = lab.workload("loading");
    for cache in [lab.path("with space"), lab.path("with:colon"), "/proc/read-only".into()] {
        lab.set("XDG_CACHE_HOME", &cache);
        lab.record(&[&loading, "linked"]).exits(0);
        assert_eq!(lab.number(UNIFORMS), 500, "{cache}");
    }
}

#[test]
#[ignore = "needs a mount namespace"]
fn the_probe_goes_elsewhere_when_the_cache_is_noexec_given_namespaces() {
    let mut lab = Lab::new();
    let loading = lab.workload("loading");
    lab.set("XDG_CACHE_HOME", &lab.path("mounted"));
    let script = format!(
        "mkdir mounted && mount -t tmpfs -o noexec none mounted || exit 99; '{FRAMELIGHT}' record -o out.frl '{loading}' linked"
    );
    lab.run(&["unshare", "-rm", "sh", "-c", &script]).exits(0);
    assert_eq!(lab.number(UNIFORMS), 500);
}

#[test]
fn the_program_gets_its_streams_signals_and_descriptors_as_they_were() {
    let lab = Lab::new();
    let look = "grep -E '^Sig(Blk|Ign)' /proc/self/status; ls /proc/self/fd; echo note >&2; exit 3";
    let start = |prefix: &str| {
        lab.run(&["sh", "-c", &format!("trap '' PIPE HUP; {prefix} sh -c \"{look}\"")]).exits(3)
    };
    let alone = start("");
    let recorded = start(&format!("'{FRAMELIGHT}' record --quiet --"));
    assert_eq!((recorded.out, recorded.err), (alone.out, alone.err));
}

#[test]
fn a_child_made_without_fork_handlers_gets_a_pool_of_its_own() {
    let lab = Lab::new();
    lab.record(&[&lab.compile_gl("raw_fork.c")]).exits(0);
    assert_eq!(lab.rows("SELECT count(*) FROM calls GROUP BY pid ORDER BY 1"), json!([[50_000], [50_010]]));
}

#[test]
fn a_jump_that_leaves_its_marker_intact_is_noticed_at_the_next_present() {
    let lab = Lab::new();
    lab.record(&[&lab.compile_gl("jump_out.c"), "untouched"]).exits(0).says("it jumped out of the driver");
    assert_eq!(
        lab.rows("SELECT count(*), max(frame) FROM calls WHERE name = 'glUniform1f'"),
        json!([[20, 1]])
    );
}
