//! `coracle lab`: a throwaway cluster with one thing broken, for the learner to mend.

mod exercise;
mod referee;

use std::process::ExitCode;

use anyhow::Result;
use clap::Args;
use clap::builder::PossibleValuesParser;
use coracle_ui::{Lesson, Place, Standing};
use coracle_why::Cluster;
use coracle_why::live::Mirror;
use tokio::sync::watch;

use self::exercise::{Exercise, NAMESPACE, WORKLOAD};
use self::referee::{PATIENCE, Referee};
use crate::output::say;
use crate::throwaway::{self, Throwaway};
use crate::ui::PageOptions;

#[derive(Args)]
pub struct Options {
    /// The exercise to start; with none, they are listed
    #[arg(id = "exercise", value_name = "NAME", value_parser = PossibleValuesParser::new(exercise::names()))]
    exercise: Option<String>,
    /// Print one way to mend it, and start nothing
    #[arg(long, requires = "exercise")]
    solution: bool,
    #[command(flatten)]
    page: PageOptions,
}

pub fn run(options: &Options) -> Result<ExitCode> {
    match options.exercise.as_deref().map(Exercise::named).transpose()? {
        None => list()?,
        Some(exercise) if options.solution => say(exercise.brief.solution.trim_end()),
        Some(exercise) => {
            return throwaway::with(exercise.flags(), async |cluster| teach(cluster, exercise, &options.page).await);
        }
    }
    Ok(ExitCode::SUCCESS)
}

fn list() -> Result<()> {
    say(format!("{:14}{:11}EXERCISE", "NAME", "NODES"));
    for name in exercise::names() {
        let brief = Exercise::named(name)?.brief;
        say(format!("{name:14}{:11}{}", if brief.simulated.is_some() { "simulated" } else { "real" }, brief.title));
    }
    say("\nStart one with `coracle lab NAME`.");
    Ok(())
}

/// Returns only on failure.
async fn teach(cluster: &Throwaway, exercise: Exercise, page: &PageOptions) -> Result<ExitCode> {
    let (door, access) = (page.listen().await?, cluster.access()?);
    let mirror = Mirror::new(Cluster::new(access.clone(), PATIENCE)?, None).await?;
    let lesson = Lesson {
        title: exercise.brief.title.clone(),
        task: exercise.brief.task.trim().into(),
        export: format!("export KUBECONFIG={}", coracle_why::quoted(&cluster.kubeconfig().to_string_lossy())),
        place: Place::object("Deployment", NAMESPACE, WORKLOAD),
        standing: Standing::Starting,
        refusal: None,
    };
    let sends_requests = exercise.sends_requests();
    let referee = Referee::set_up(exercise, &access, &mirror).await?;
    say(format!("{}\n\n{}\n\nIn another terminal:\n  {}\n", lesson.title, lesson.task, lesson.export));
    page.announce(&door, lesson.place.clone());
    say("Ctrl-C removes the cluster.\n");

    let (teller, lesson) = watch::channel(lesson);
    tokio::try_join!(coracle_ui::serve(&door, mirror, sends_requests, Some(lesson)), tell(referee, teller))?;
    Ok(ExitCode::SUCCESS)
}

/// Tells the terminal and the page how the learner stands. Returns only on failure.
async fn tell(mut referee: Referee, page: watch::Sender<Lesson>) -> Result<()> {
    loop {
        let (standing, refusal) = referee.look().await?;
        if standing != page.borrow().standing {
            let (headline, more) = standing.in_words();
            say(format!("{headline}. {more}").trim_end());
        }
        page.send_modify(|lesson| (lesson.standing, lesson.refusal) = (standing, refusal));
        referee.changed().await;
    }
}
