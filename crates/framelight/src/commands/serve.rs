use crate::terminal;
use anyhow::{Context, ensure};
use framelight_gpu_monitor::{Machine, PORT};
use framelight_viewer::Server;
use std::io::Write;
use std::net::{IpAddr, Ipv4Addr};

/// Offers this machine's GPU counters to `top`, `monitor`, a browser and Prometheus, until Ctrl-C
///
/// Run it with the rights that the counters need; its clients need none. Its URL, with the token, is the
/// first line of standard output. FRAMELIGHT_TOKEN sets the token, which is otherwise new each time.
#[derive(clap::Args)]
pub struct Serve {
    /// The address to listen on. Nothing is encrypted, so prefer an SSH tunnel to 0.0.0.0
    #[arg(long, value_name = "IP", default_value = "127.0.0.1", value_parser = ip_address)]
    listen: IpAddr,
    /// 0 is any that is free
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
        Machine::at(None)?.snapshot().err().into_iter().for_each(terminal::warning);
        Ok(server.offer_counters()?)
    }
}
