//! The options that bring in faults.

use crate::fault::{Commands, Fault};

#[derive(clap::Args)]
#[command(next_help_heading = "Faults")]
pub struct FaultArgs {
    /// delay, duplicate, drop-reply, cut, latency, reset, black-hole, kill, pause, partition or lag,
    /// with options if need be: kill:every=5s,for=1s,times=2 or drop-reply:rate=0.3
    #[arg(long, value_name = "KIND")]
    fault: Vec<Fault>,
    /// A shell command that breaks your own stack, such as 'docker compose pause db'
    #[arg(long = "break", value_name = "COMMAND", requires = "heal")]
    cause: Option<String>,
    /// The command that undoes --break. It also runs after an error or Ctrl-C
    #[arg(long, value_name = "COMMAND", requires = "cause")]
    heal: Option<String>,
    /// A command that succeeds while --break is in force [default: clients must notice the fault]
    #[arg(long, value_name = "COMMAND", requires = "cause")]
    confirm: Option<String>,
}

impl FaultArgs {
    pub fn faults(&self) -> Vec<Fault> {
        let pair = self.cause.clone().zip(self.heal.clone());
        let confirm = self.confirm.clone();
        let commands = pair.map(|(cause, heal)| Commands { cause, heal, confirm, ..Commands::default() });
        self.fault.iter().cloned().chain(commands.map(Fault::from)).collect()
    }
}
