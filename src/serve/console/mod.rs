//! The console's files, which are part of the binary. They ask for nothing but each other and the API.

const SCRIPT: &str = "text/javascript; charset=utf-8";
const STYLE: &str = "text/css; charset=utf-8";

macro_rules! asset {
    ($file:literal, $kind:expr) => {
        (concat!("/console/", $file), $kind, include_str!($file))
    };
}

/// Each one's path, content type and text.
pub const ASSETS: &[(&str, &str, &str)] = &[
    ("/", "text/html; charset=utf-8", include_str!("index.html")),
    asset!("pages.css", STYLE),
    asset!("parts.css", STYLE),
    asset!("theme.css", STYLE),
    asset!("form/form.css", STYLE),
    asset!("actions.js", SCRIPT),
    asset!("api.js", SCRIPT),
    asset!("app.js", SCRIPT),
    asset!("chart.js", SCRIPT),
    asset!("dialog.js", SCRIPT),
    asset!("dom.js", SCRIPT),
    asset!("format.js", SCRIPT),
    asset!("frame.js", SCRIPT),
    asset!("health.js", SCRIPT),
    asset!("listing.js", SCRIPT),
    asset!("live.js", SCRIPT),
    asset!("messages.js", SCRIPT),
    asset!("notices.js", SCRIPT),
    asset!("overview.js", SCRIPT),
    asset!("parts.js", SCRIPT),
    asset!("pipeline.js", SCRIPT),
    asset!("route.js", SCRIPT),
    asset!("tables.js", SCRIPT),
    asset!("token.js", SCRIPT),
    asset!("verification.js", SCRIPT),
    asset!("form/columns.js", SCRIPT),
    asset!("form/draft.js", SCRIPT),
    asset!("form/ends.js", SCRIPT),
    asset!("form/fields.js", SCRIPT),
    asset!("form/inquiry.js", SCRIPT),
    asset!("form/page.js", SCRIPT),
    asset!("form/picker.js", SCRIPT),
    asset!("form/review.js", SCRIPT),
    asset!("form/settings.js", SCRIPT),
    asset!("icon.svg", "image/svg+xml"),
];
