//! The sandbox without a runner: no gate, no store and no ledger.

use tollrun::sandbox::SandboxSpawner;
use tollrun::spawn::{Launch, run};
use tollrun::{Policy, Request};

#[tokio::main]
async fn main() -> std::io::Result<()> {
    let sandbox = SandboxSpawner::new(tollrun::default_state_dir()?);
    let launch = Launch::new(Request::shell("touch ../outside"), Policy::default(), ".");
    let finished = run(&sandbox, launch).await?;

    print!("{}", String::from_utf8_lossy(&finished.stdout));
    println!("{:?}", finished.exit);
    for denial in finished.report.denials {
        println!("denied: {denial}");
    }
    Ok(())
}
