//! Horizontal bars as SVG. It brings its own background, since an image cannot know the page's.

const WIDTH: usize = 760;
const MARGIN: usize = 20;
/// The longest bar, which leaves room for the text behind it.
const SPAN: f64 = 540.0;

const STYLE: &str = "text{font:13px system-ui,sans-serif;fill:#1f2328}.title{font-size:15px;font-weight:600}\
    .page{fill:#fff;stroke:#d1d9e0}.bar{fill:#2f81f7}.out{fill:#db6d28}.target{fill:#1f2328}\
    @media(prefers-color-scheme:dark){text,.target{fill:#e6edf3}.page{fill:#0d1117;stroke:#3d444d}}";

/// Bars on one linear scale, from zero.
pub struct Panel {
    pub title: String,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub label: String,
    pub value: f64,
    /// The value in words.
    pub text: String,
    pub target: Option<f64>,
    /// Drawn in the second colour.
    pub stands_out: bool,
}

pub fn draw(panels: &[Panel]) -> String {
    let (mut shapes, mut y) = (Vec::new(), 0);
    for Panel { title, bars } in panels {
        y += 34;
        shapes.push(format!(r#"<text class="title" x="{MARGIN}" y="{y}">{}</text>"#, escape(title)));
        let reach = |bar: &Bar| bar.value.max(bar.target.unwrap_or_default());
        let scale = SPAN / bars.iter().map(reach).fold(f64::EPSILON, f64::max);
        let x = |value: f64| MARGIN as f64 + value * scale;
        for bar in bars {
            shapes.push(format!(r#"<text x="{MARGIN}" y="{}">{}</text>"#, y + 22, escape(&bar.label)));
            let (class, width) = (if bar.stands_out { "out" } else { "bar" }, (bar.value * scale).max(1.0));
            shapes
                .push(format!(r#"<rect class="{class}" x="{MARGIN}" y="{}" width="{width:.1}" height="12"/>"#, y + 28));
            if let Some(at) = bar.target.map(x) {
                shapes.push(format!(r#"<rect class="target" x="{at:.1}" y="{}" width="2" height="18"/>"#, y + 25));
            }
            y += 40;
            shapes.push(format!(r#"<text x="{:.1}" y="{}">{}</text>"#, x(reach(bar)) + 10.0, y - 1, escape(&bar.text)));
        }
    }
    let (height, shapes) = (y + MARGIN, shapes.join("\n"));
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" role="img">
<title>Benchmark results; shorter bars are better</title>
<style>{STYLE}</style>
<rect class="page" width="{WIDTH}" height="{height}" rx="6"/>
{shapes}
</svg>
"#
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}
