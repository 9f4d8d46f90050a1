use rgbs::rig_policy::RigPolicy;
use rgbs_pipeline::Planner;
use rgbs_policy::{Checkpoint, Options, Sampler};
use rgbs_record::Episode;

use crate::{command, edit, folder, refusal, report};

fn policy(folder: &std::path::Path) -> RigPolicy {
    let options = Options { sampler: Some(Sampler::Ddim), steps: Some(10), threads: 1, ..Options::default() };
    RigPolicy::new(&Checkpoint::open(folder).unwrap(), options, &rgbs::builtin::rig().unwrap()).unwrap()
}

fn recorded_episode() -> Episode {
    let dir = tempfile::tempdir().unwrap();
    report(command(["demo", "--fast", "--episodes", "1", "--record"]).arg(dir.path()));
    Episode::read(&rgbs_record::episodes(dir.path()).unwrap()[0]).unwrap()
}

#[test]
fn the_built_in_policy_picks_and_places_the_same_way_every_time_even_on_a_poor_line() {
    let run = || report(&mut command(["demo", "--fast", "--episodes", "5", "--line-faults", "0.01"]));
    let (first, second) = (run(), run());
    assert_eq!(first["episodes"], 5);
    assert!(first["successes"].as_u64().unwrap() >= 4, "{first}");
    assert_eq!(first["outcomes"], second["outcomes"]);
}

#[test]
fn without_images_it_fails() {
    let blind = report(&mut command(["demo", "--fast", "--episodes", "3", "--blind"]));
    assert!(blind["successes"].as_u64().unwrap() <= 1, "{blind}");
}

#[test]
fn the_real_time_demo_runs_every_stage_through_sockets_and_terminals() {
    let demo = report(&mut command(["demo", "--episodes", "2"]));
    assert!(demo["successes"].as_u64().unwrap() >= 1, "{demo}");
    assert_eq!(demo["stages"].as_array().unwrap().len(), 5);
}

#[test]
fn recorded_observations_give_the_recorded_plans_offline() {
    let (episode, dir) = (recorded_episode(), folder());
    let mut policy = policy(&dir.path().join("policies/pick-and-place"));
    let mut compared = 0;
    for observation in &episode.observations {
        policy.observe(observation).unwrap();
        for recorded in episode.chunks.iter().filter(|recorded| recorded.chunk.observed == observation.time) {
            assert_eq!(policy.plan(recorded.seed).unwrap(), recorded.chunk.rows());
            compared += 1;
        }
    }
    assert!(compared > 50);
}

#[test]
fn joints_are_matched_by_name_whatever_their_order_in_the_manifest() {
    let (mut observation, dir) = (recorded_episode().observations.swap_remove(30), folder());
    let folder = dir.path().join("policies/pick-and-place");
    let plan = |observation: &_| {
        let mut policy = policy(&folder);
        policy.observe(observation).unwrap();
        policy.plan(0).unwrap()
    };
    let mut expected = plan(&observation);
    // The network's second joint is now the rig's last, and the other way round.
    let manifest = folder.join("rgbs.json");
    [("\"15\"", "\"swap\""), ("\"joint2\"", "\"15\""), ("\"swap\"", "\"joint2\"")]
        .iter()
        .for_each(|(from, to)| edit(&manifest, from, to));
    observation.joints.swap(1, 21);
    expected.iter_mut().for_each(|row| row.swap(1, 21));
    assert_eq!(plan(&observation), expected);
}

#[test]
fn a_policy_that_does_not_match_the_rig_is_refused_with_the_cause() {
    for (from, to, cause) in [
        ("\"joint3\"", "\"elbow\"", "joint `joint3`"),
        (",\n    \"15\"", "", "21"),
        ("\"left\"", "\"wrist\"", "wrist"),
        ("\"rad\"", "\"deg\"", "units"),
    ] {
        let dir = folder();
        let policy = dir.path().join("policies/pick-and-place");
        edit(&policy.join("rgbs.json"), from, to);
        let message = refusal(command(["demo", "--fast", "--policy"]).arg(policy));
        assert!(message.contains(cause), "{message}");
    }
}
