//! The sockets under the broker's client. Its own TLS is left out, since that builds 40 crates to read PKCS #12 files.

use std::io::{self, Read, Write};
use std::net::SocketAddr;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_rs::traits::Reactor;
use async_rs::util::RuntimeParts;
use async_rs::{Runtime, Tokio};
use futures::future::BoxFuture;
use futures::{AsyncRead, AsyncWrite, FutureExt, Stream};
use lapin::uri::{AMQPScheme, AMQPUri};
use lapin::{Connection, ConnectionProperties};
use rustls::ClientConfig;
use rustls::pki_types::ServerName;
use rustls_platform_verifier::ConfigVerifierExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::compat::{Compat, TokioAsyncReadCompatExt};
use tokio_util::either::Either;

use super::unavailable;
use crate::service::Unavailable;

/// Connects to one node, with TLS and the system's root certificates if its address is `amqps`.
// Boxed so that the client's tasks are compiled here, and not again in each crate that awaits a connection.
pub(super) fn connect(
    address: &AMQPUri,
    properties: ConnectionProperties,
) -> BoxFuture<'_, Result<Connection, Unavailable>> {
    open(address, properties).boxed()
}

async fn open(address: &AMQPUri, properties: ConnectionProperties) -> Result<Connection, Unavailable> {
    let tls = match address.scheme {
        AMQPScheme::AMQP => None,
        AMQPScheme::AMQPS => {
            let settings =
                ClientConfig::with_platform_verifier().map_err(|error| unavailable(error.to_string()))?;
            let host = ServerName::try_from(address.authority.host.clone());
            Some((settings.into(), host.map_err(|error| unavailable(error.to_string()))?))
        }
    };
    let runtime =
        Runtime::new(RuntimeParts::new(Tokio::current(), Transport { tokio: Tokio::current(), tls }));
    let address = AMQPUri { scheme: AMQPScheme::AMQP, ..address.clone() };
    Ok(Connection::connect_uri_with_runtime(address, properties, runtime).await?)
}

/// Tokio's reactor, whose connections may be encrypted.
#[derive(Clone, Debug)]
struct Transport {
    tokio: Tokio,
    tls: Option<(Arc<ClientConfig>, ServerName<'static>)>,
}

impl Reactor for Transport {
    type TcpStream = Compat<Either<TcpStream, Box<TlsStream<TcpStream>>>>;
    type Sleep = <Tokio as Reactor>::Sleep;

    fn tcp_connect_addr(
        &self,
        address: SocketAddr,
    ) -> impl Future<Output = io::Result<Self::TcpStream>> + Send + 'static {
        let (connecting, tls) = (self.tokio.tcp_connect_addr(address), self.tls.clone());
        async move {
            let socket = connecting.await?.into_inner();
            let Some((settings, host)) = tls else { return Ok(Either::Left(socket).compat()) };
            Ok(Either::Right(Box::new(TlsConnector::from(settings).connect(host, socket).await?)).compat())
        }
    }

    fn register<H: Read + Write + AsFd + AsRawFd + Send + 'static>(
        &self,
        socket: H,
    ) -> io::Result<impl AsyncRead + AsyncWrite + Send + Unpin + 'static> {
        self.tokio.register(socket)
    }

    fn sleep(&self, duration: Duration) -> Self::Sleep {
        self.tokio.sleep(duration)
    }

    fn interval(&self, period: Duration) -> impl Stream<Item = Instant> + Send + 'static {
        self.tokio.interval(period)
    }
}
