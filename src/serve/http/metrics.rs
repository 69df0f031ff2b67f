//! The Prometheus series. Each scrape reads the board afresh, so a pipeline that is gone leaves none behind.

use std::fmt;
use std::sync::Arc;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::registry::Registry;

use crate::error::{Error, Result};
use crate::serve::Post;
use crate::serve::board::Board;
use crate::serve::view::{Activity, Pipeline, State, Verdict};

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";

type Reading = fn(&Pipeline) -> Option<f64>;

const STATES: [(&str, State); 4] =
    [("running", State::Running), ("paused", State::Paused), ("stopped", State::Stopped), ("failed", State::Failed)];

/// One that is unknown has no series.
const GAUGES: [(&str, &str, Reading); 12] = [
    ("standing_by", "Whether another process has the pipeline.", |it| {
        Some((it.activity == Some(Activity::StandingBy)).into())
    }),
    ("retrying", "Whether it has yet to get over a fault.", |it| {
        Some((it.activity == Some(Activity::Retrying)).into())
    }),
    ("scheduled", "Whether it runs by a schedule.", |it| Some(it.schedule.is_some().into())),
    ("lag_seconds", "At most how old the oldest change is that the target lacks.", |it| it.lag_seconds),
    ("lag_bytes", "The source's log past what the target has.", |it| Some(it.lag_bytes? as f64)),
    ("retained_log_bytes", "The log that the slot keeps.", |it| Some(it.retained_bytes? as f64)),
    ("retained_log_limit_bytes", "The most that the slot may keep.", |it| Some(it.retained_limit_bytes? as f64)),
    ("last_commit_timestamp_seconds", "When this process last committed.", |it| {
        Some(it.last_commit?.0.timestamp() as f64)
    }),
    ("dead_letters", "Rejected rows that wait at the target.", |it| Some(it.dead_letters? as f64)),
    ("substituted_values", "Values that the target has as NULL, since it couldn't hold them.", |it| {
        Some(it.substituted_values? as f64)
    }),
    ("stalled_tables", "Tables that are parked, or can't be read yet.", |it| Some(it.stalled_tables as f64)),
    ("verification_equal", "Whether the last verification found the ends equal.", |it| {
        match it.verification.as_ref()?.verdict {
            Verdict::Equal => Some(1.0),
            Verdict::Different => Some(0.0),
            Verdict::Running | Verdict::Failed => None,
        }
    }),
];

pub fn render(board: &Board) -> Result<String> {
    let pipelines = board.posts().into_iter().map(|post| (post.view(), post)).collect();
    let (mut registry, mut page) = (Registry::with_prefix("logwake"), String::new());
    registry.register_collector(Box::new(Scrape { pipelines, problems: board.problems().len() }));
    text::encode(&mut page, &registry).map(|()| page).map_err(Error::unexpected)
}

struct Scrape {
    pipelines: Vec<(Pipeline, Arc<Post>)>,
    problems: usize,
}

impl fmt::Debug for Scrape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Scrape")
    }
}

/// A label besides the pipeline's, and the value.
type Series<M> = (Option<(&'static str, &'static str)>, M);

impl Scrape {
    fn family<M: EncodeMetric, I: IntoIterator<Item = Series<M>>>(
        &self,
        encoder: &mut DescriptorEncoder<'_>,
        (name, help, kind): (&str, &str, MetricType),
        series: impl Fn(&Pipeline, &Post) -> I,
    ) -> fmt::Result {
        let mut family = encoder.encode_descriptor(name, help, None, kind)?;
        for (view, post) in &self.pipelines {
            for (label, value) in series(view, post) {
                let labels = Vec::from_iter([("pipeline", view.name.as_str())].into_iter().chain(label));
                value.encode(family.encode_family(&labels)?)?;
            }
        }
        Ok(())
    }
}

impl Collector for Scrape {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        use MetricType::{Counter, Gauge, Histogram};
        let encoder = &mut encoder;
        let mut build = encoder.encode_descriptor("build_info", "The version of logwake.", None, Gauge)?;
        ConstGauge::new(1).encode(build.encode_family(&[("version", env!("CARGO_PKG_VERSION"))])?)?;
        let help = "Reasons why some of the configuration is not in force.";
        ConstGauge::new(self.problems as f64).encode(encoder.encode_descriptor(
            "config_problems",
            help,
            None,
            Gauge,
        )?)?;

        self.family(encoder, ("pipeline_state", "1 for the state that it is in.", Gauge), |view, _| {
            STATES.map(|(name, state)| (Some(("state", name)), ConstGauge::new(i64::from(view.state == state))))
        })?;
        self.family(encoder, ("rows", "Rows copied, and changes or messages committed.", Counter), |view, _| {
            let phases = [("snapshot", view.rows_copied), ("stream", view.changes)];
            phases.map(|(phase, rows)| (Some(("phase", phase)), ConstCounter::new(rows)))
        })?;
        self.family(encoder, ("bytes", "What those rows took in memory.", Counter), |_, post| {
            [(None, ConstCounter::new(post.progress.tally().bytes))]
        })?;
        self.family(encoder, ("filed_dead_letters", "Messages that were set aside in a file.", Counter), |view, _| {
            [(None, ConstCounter::new(view.filed_dead_letters))]
        })?;
        self.family(encoder, ("retries", "Faults after which it started again.", Counter), |view, _| {
            [(None, ConstCounter::new(view.retries))]
        })?;
        self.family(encoder, ("commit_seconds", "How long the target took over a commit.", Histogram), |_, post| {
            [(None, post.progress.commit_seconds.clone())]
        })?;
        GAUGES.iter().try_for_each(|&(name, help, read)| {
            self.family(encoder, (name, help, Gauge), |view, _| read(view).map(|value| (None, ConstGauge::new(value))))
        })
    }
}
