use crate::terminal;
use anyhow::{Context, ensure};
use framelight_gpu_monitor::{Machine, PORT};
use framelight_viewer::Server;
use std::io::Write;
use std::net::{IpAddr, Ipv4Addr};

/// Serves this machine's GPU counters to `top`, `monitor`, a browser and Prometheus, until Ctrl-C
///
/// Run it with the privileges that the counters need; its clients need none. The first line of standard
/// output is its URL, which includes an access token. The token is random unless FRAMELIGHT_TOKEN sets it.
#[derive(clap::Args)]
pub struct Serve {
    /// The address to listen on. Nothing is encrypted, so an SSH tunnel is safer than 0.0.0.0
    #[arg(long, value_name = "IP", default_value = "127.0.0.1", value_parser = ip_address)]
    listen: IpAddr,
    /// The port to listen on; 0 picks any free port
    #[arg(long, value_name = "N", default_value_t = PORT)]
    port: u16,
}

fn ip_address(text: &str) -> Result<IpAddr, &'static str> {
    if text == "localhost" {
        Ok(Ipv4Addr::LOCALHOST.into())
    } else {
        text.parse().map_err(|_| "give an IP address of this machine, or 0.0.0.0 for all of them")
    }
}

impl Serve {
    pub fn run(self) -> anyhow::Result<()> {
        let token = std::env::var("FRAMELIGHT_TOKEN").ok().filter(|token| !token.is_empty());
        let fits_a_url =
            |token: &String| token.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
        ensure!(
            token.iter().all(fits_a_url),
            "FRAMELIGHT_TOKEN may have only letters, digits, dots, hyphens and underscores"
        );
        let address = (self.listen, self.port).into();
        let server = Server::bind(address, token).with_context(|| {
            format!("cannot listen on {address}; choose another with --listen and --port")
        })?;
        writeln!(std::io::stdout(), "{}", server.url())?;
        terminal::note(
            "open that URL in a browser, or give it to `top --connect` or `monitor --connect`; Ctrl-C stops",
        );
        if let Err(error) = Machine::at(None)?.snapshot() {
            terminal::warning(error);
        }
        Ok(server.offer_counters()?)
    }
}
