//! `/metrics`, under upstream's names, in the text format that every Prometheus reads.

use std::collections::BTreeMap;
use std::fmt::{self, Write};
use std::time::Duration;

use coracle_model::{Status, Str};
use parking_lot::Mutex;

use super::{GIT_VERSION, Page};
use crate::registry::Registry;
use crate::served::Served;

/// The upper bounds of the latency buckets, in seconds.
const BUCKETS: [f64; 12] = [0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.025, 0.1, 0.5, 1.0, 5.0, 30.0];

/// The requests on one row. Every label is a validated name, which needs no escaping.
#[derive(Default)]
pub(crate) struct Requests(Mutex<BTreeMap<(&'static str, &'static str), Series>>);

#[derive(Default)]
struct Series {
    by_code: BTreeMap<u16, u64>,
    by_bucket: [u64; BUCKETS.len() + 1],
    seconds: f64,
}

impl Served {
    pub fn count_request(&self, subresource: &str, verb: &'static str, code: u16, time: Duration) {
        let subresource = self.kind.subresource(subresource).map_or("", |known| known.name);
        let seconds = time.as_secs_f64();
        let mut requests = self.requests.0.lock();
        let series = requests.entry((subresource, verb)).or_default();
        *series.by_code.entry(code).or_default() += 1;
        series.by_bucket[BUCKETS.partition_point(|bound| *bound < seconds)] += 1;
        series.seconds += seconds;
    }
}

pub(super) fn report(registry: &Registry) -> Result<Page, Status> {
    let mut out = String::new();
    write_requests(registry, &mut out).and_then(|()| write_gauges(registry, &mut out)).map_err(Status::internal)?;
    Ok(Page::new("text/plain; version=0.0.4; charset=utf-8", out))
}

fn announce(out: &mut String, name: &str, kind: &str, help: &str) -> fmt::Result {
    writeln!(out, "# HELP {name} {help}\n# TYPE {name} {kind}")
}

fn write_requests(registry: &Registry, out: &mut String) -> fmt::Result {
    const TOTAL: &str = "apiserver_request_total";
    const DURATION: &str = "apiserver_request_duration_seconds";
    let mut durations = String::new();
    announce(out, TOTAL, "counter", "Requests over HTTPS that were authorized, by resource, verb and code.")?;
    announce(&mut durations, DURATION, "histogram", "The time until the start of each response.")?;
    for row in &registry.rows {
        let coracle_model::Resource { group, version, plural, .. } = row.resource();
        for ((subresource, verb), series) in row.requests.0.lock().iter() {
            let verb = match *verb {
                "create" => "POST".into(),
                "update" => "PUT".into(),
                other => other.to_ascii_uppercase(),
            };
            let labels = format!(
                r#"group="{group}",resource="{plural}",subresource="{subresource}",verb="{verb}",version="{version}""#
            );
            for (code, count) in &series.by_code {
                writeln!(out, r#"{TOTAL}{{code="{code}",{labels}}} {count}"#)?;
            }
            let mut count = 0;
            for (bound, more) in BUCKETS.iter().map(f64::to_string).chain(["+Inf".into()]).zip(series.by_bucket) {
                count += more;
                writeln!(durations, r#"{DURATION}_bucket{{{labels},le="{bound}"}} {count}"#)?;
            }
            writeln!(durations, "{DURATION}_sum{{{labels}}} {}\n{DURATION}_count{{{labels}}} {count}", series.seconds)?;
        }
    }
    out.write_str(&durations)
}

fn write_gauges(registry: &Registry, out: &mut String) -> fmt::Result {
    let stored = registry.rows.iter().filter(|row| row.kind.verbs.contains(&"watch"));
    let collections: BTreeMap<Str, _> = stored.map(|row| (row.collection.name().into(), &row.collection)).collect();
    announce(out, "apiserver_storage_objects", "gauge", "Stored objects, by resource.")?;
    for (name, collection) in &collections {
        writeln!(out, r#"apiserver_storage_objects{{resource="{name}"}} {}"#, collection.count())?;
    }
    announce(out, "coracle_watchers", "gauge", "Open watches, those of the built-in loops included.")?;
    for (name, collection) in &collections {
        writeln!(out, r#"coracle_watchers{{resource="{name}"}} {}"#, collection.watcher_count())?;
    }
    announce(out, "kubernetes_build_info", "gauge", "The version of the API, in labels.")?;
    writeln!(out, r#"kubernetes_build_info{{git_version="{GIT_VERSION}",major="1",minor="34"}} 1"#)?;

    let cpu = rustix::time::clock_gettime(rustix::time::ClockId::ProcessCPUTime);
    announce(out, "process_cpu_seconds_total", "counter", "Processor time of this process.")?;
    writeln!(out, "process_cpu_seconds_total {}.{:09}", cpu.tv_sec, cpu.tv_nsec)?;
    let memory = std::fs::read_to_string("/proc/self/statm").unwrap_or_default();
    if let Some(pages) = memory.split(' ').nth(1).and_then(|pages| pages.parse::<usize>().ok()) {
        announce(out, "process_resident_memory_bytes", "gauge", "Resident memory of this process.")?;
        writeln!(out, "process_resident_memory_bytes {}", pages * rustix::param::page_size())?;
    }
    Ok(())
}
