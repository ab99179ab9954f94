//! The HTTP side of a process: the read-only web page, `/metrics` and `/healthz`.

use std::net::SocketAddr;
use std::path::PathBuf;

use axum::Router;
use axum::http::header;
use axum::routing::get;
use evalmill_shared::problem::Problem;
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

/// What a server shows.
#[derive(Clone, Default)]
pub struct Site {
    /// `None` for a worker, which serves only `/metrics` and `/healthz` and so needs no token.
    pub state_dir: Option<PathBuf>,
    /// Where there is one, the page asks for it. Beyond loopback there must be one.
    pub token: Option<String>,
    /// The process's own metrics, which follow those of the archive.
    pub registry: Option<prometheus::Registry>,
}

/// Serves until it is dropped.
pub struct Server {
    address: SocketAddr,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

impl Server {
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

pub async fn start(listen: &str, site: Site) -> anyhow::Result<Server> {
    let listener = bind(listen, site.state_dir.is_some() && site.token.is_none()).await?;
    let address = listener.local_addr()?;
    let metrics = move || {
        let families = site.registry.as_ref().map(prometheus::Registry::gather).unwrap_or_default();
        let text = prometheus::TextEncoder::new().encode_to_string(&families).unwrap_or_default();
        async { ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text) }
    };
    let routes = Router::new().route("/healthz", get(async || "ok\n")).route("/metrics", get(metrics));
    tracing::info!("listening on http://{address}");
    let task = tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(Server { address, _task: AbortOnDropHandle::new(task) })
}

async fn bind(listen: &str, loopback_only: bool) -> Result<TcpListener, Problem> {
    let cannot =
        |error: std::io::Error, remedy| Problem::new(format!("cannot listen on `{listen}`: {error}"), remedy);
    let addresses: Vec<SocketAddr> = tokio::net::lookup_host(listen)
        .await
        .map_err(|error| cannot(error, "give `--listen` an address and a port, as in 127.0.0.1:8740"))?
        .collect();
    if loopback_only && addresses.iter().any(|address| !address.ip().to_canonical().is_loopback()) {
        return Err(Problem::new(
            format!(
                "`--listen {listen}` would show every prompt and reply to other machines, and no token is set"
            ),
            "set EVALMILL_TOKEN to a long random text, such as the output of `openssl rand -hex 24`, or listen on 127.0.0.1",
        ));
    }
    TcpListener::bind(&*addresses)
        .await
        .map_err(|error| cannot(error, "give `--listen` another address; 127.0.0.1:0 picks a free port"))
}
