//! `rgbs manual`

use std::path::PathBuf;

use clap_complete::Shell;
use miette::{Result, miette};

/// Where each shell looks, under a `share` folder.
const COMPLETIONS: [(Shell, &str); 3] = [
    (Shell::Bash, "bash-completion/completions"),
    (Shell::Zsh, "zsh/vendor-completions"),
    (Shell::Fish, "fish/vendor_completions.d"),
];

#[derive(clap::Args)]
pub struct Args {
    /// A folder such as ~/.local/share
    #[arg(value_name = "SHARE")]
    share: PathBuf,
}

pub fn run(Args { share }: &Args, mut command: clap::Command) -> Result<()> {
    let made = |name| std::fs::create_dir_all(share.join(name)).map(|()| share.join(name));
    let mut write = || {
        clap_mangen::generate_to(command.clone(), made("man/man1")?)?;
        COMPLETIONS.into_iter().try_for_each(|(shell, folder)| {
            clap_complete::generate_to(shell, &mut command, "rgbs", made(folder)?).map(drop)
        })
    };
    write().map_err(|error| miette!("cannot write in {}: {error}", share.display()))
}
