use std::collections::{BTreeMap, HashMap};

use rgbs_study::{Condition, Contender, Entry, Header, Log, Place, Plan, Report, Trial};
use rgbs_study::{mask_route, mcnemar, offset_vector, wilson};

fn plan(names: &[&str], starts: u32) -> Plan {
    let contender =
        |name: &&str| Contender { name: (*name).into(), conditions: vec![Condition::Clear, Condition::FixedMask] };
    Plan { task: "task".into(), starts, seed: 7, policies: names.iter().map(contender).collect() }
}

fn header(plan: Plan) -> Header {
    Header::new(Place::Rig, plan, BTreeMap::from([("policy \"a\"".into(), "1".into())]), 0).unwrap()
}

fn mark(trial: usize, success: bool) -> Entry {
    Entry::Marked { trial, success, seconds: 1.0, note: String::new() }
}

fn void(trial: usize, reason: &str) -> Entry {
    Entry::Voided { trial, reason: reason.into() }
}

/// A finished log, and its text.
fn run(plan: Plan, succeeds: impl Fn(Trial) -> bool) -> (Log, String) {
    let (mut log, mut text) = Log::begin(header(plan));
    for (number, trial) in log.due().collect::<Vec<_>>() {
        text += &log.add(&Entry::Began { trial: number }).unwrap();
        text += &log.add(&mark(number, succeeds(trial))).unwrap();
    }
    (log, text)
}

#[test]
fn intervals_and_tests_match_scipy() {
    // SciPy 1.18.1: binomtest(k, n).proportion_ci(method="wilson").
    for (k, n, low, high) in [
        (0, 20, 0.0, 0.16112515805281935),
        (7, 20, 0.1811918241010821, 0.5671457233147637),
        (20, 20, 0.8388748419471808, 1.0),
        (48, 121, 0.3139987275998213, 0.48574728437279824),
        (1, 1, 0.20654931437723745, 1.0),
        (2999, 3000, 0.9981141811156957, 0.9999411560581284),
    ] {
        let found = wilson(k, n);
        assert!((found[0] - low).abs() < 1e-12 && (found[1] - high).abs() < 1e-12, "{k} of {n}: {found:?}");
    }
    // binomtest(b, b + c).pvalue.
    for (b, c, p) in [
        (1, 0, 1.0),
        (6, 0, 0.03125),
        (2, 12, 0.012939453125),
        (16, 6, 0.052478790283203125),
        (5, 5, 1.0),
        (41, 2, 2.1532287064474076e-10),
        (1400, 1600, 0.00027856396103923366),
    ] {
        assert!((mcnemar(b, c) / p - 1.0).abs() < 1e-9, "{b} and {c}: {}", mcnemar(b, c));
    }
    assert_eq!((wilson(0, 0), mcnemar(0, 0)), ([0.0, 1.0], 1.0));
}

#[test]
fn each_start_has_every_cell_once_and_no_cell_has_a_place_of_its_own() {
    let order = plan(&["a", "b"], 1000).shuffled(3);
    let mut places = HashMap::new();
    for (start, block) in (0..).zip(order.chunks(4)) {
        assert!(block.iter().all(|trial| trial.start == start && block.iter().filter(|t| *t == trial).count() == 1));
        block
            .iter()
            .zip(0..)
            .for_each(|(trial, at)| *places.entry((trial.policy, trial.condition, at)).or_insert(0) += 1);
    }
    assert!(places.len() == 16 && places.values().all(|count| (200..300).contains(count)), "{places:?}");
    assert_ne!(order, plan(&["a", "b"], 1000).shuffled(4));
}

#[test]
fn the_report_pairs_trials_by_start_and_leaves_out_voided_ones() {
    // Masked, `a` succeeds from starts 0 to 13 and `b` from 12 to 15.
    let (mut log, _) = run(plan(&["a", "b"], 20), |trial| {
        trial.condition == Condition::Clear || [0..14, 12..16][trial.policy].contains(&trial.start)
    });
    let report = Report::new(&log);
    assert_eq!(report.cells.iter().map(|cell| cell.successes).collect::<Vec<_>>(), [20, 20, 14, 4]);
    let pairs: Vec<_> = report.pairs.iter().map(|pair| (pair.only_first, pair.only_other)).collect();
    assert_eq!(pairs, [(0, 0), (12, 2), (6, 0), (16, 0)]);
    assert_eq!((report.pairs[1].difference, report.pairs[1].p), (Some(0.5), mcnemar(12, 2)));

    let first = Trial { start: 0, policy: 0, condition: Condition::FixedMask };
    let number = log.trials().find(|(_, trial, _)| *trial == first).unwrap().0;
    log.add(&void(number, "knocked the table")).unwrap();
    let report = Report::new(&log);
    assert_eq!((report.cells[2].successes, report.cells[2].trials, report.cells[2].voided), (13, 19, 1));
    assert_eq!((report.pairs[1].pairs, report.pairs[1].only_first), (19, 11));
    assert_eq!(log.due().collect::<Vec<_>>(), [(number, first)]);

    log.add(&Entry::Unblinded).unwrap();
    log.add(&mark(number, false)).unwrap();
    let report = Report::new(&log);
    assert_eq!((report.cells[2].successes, report.cells[2].trials, report.unblinded_after), (13, 20, Some(79)));
    let files = HashMap::from(report.files().unwrap());
    assert!(
        [&report.text(), &files["report.md"], &files["trials.csv"]]
            .iter()
            .all(|text| text.contains("knocked the table"))
    );
    assert_eq!(files["trials.csv"].lines().count(), 82);
}

#[test]
fn a_log_that_was_cut_anywhere_keeps_every_whole_line() {
    let (_, text) = run(plan(&["a", "é"], 2), |_| true);
    for cut in text.find('\n').unwrap() + 1..=text.len() {
        let (log, whole) = Log::read(&text.as_bytes()[..cut]).unwrap();
        let kept = &text[..whole];
        assert!(kept.ends_with('\n') && !text[whole..cut].contains('\n'));
        assert_eq!(log.done(), kept.matches("marked").count());
        assert_eq!(log.cut_short().len(), kept.matches("began").count() - log.done());
    }
}

#[test]
fn a_damaged_or_later_log_is_refused() {
    let (mut log, text) = run(plan(&["a", "b"], 2), |_| true);
    for (from, to, cause) in [
        ("\"format\":1", "\"format\":2", "later rgbs"),
        ("\"trial\":2}", "\"trial\":99}", "line 4"),
        ("\"trial\":2}", "\"trial\":1}", "no mark yet"),
        ("\"policy\":1", "\"policy\":9", "each of the plan's trials"),
        ("\"success\":true", "\"success\":tr", "line 3"),
    ] {
        let error = Log::read(text.replacen(from, to, 1).as_bytes()).err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!([void(0, "x"), void(1, " "), mark(1, false)].iter().all(|entry| log.add(entry).is_err()));
}

#[test]
fn a_log_past_a_limit_is_refused() {
    let (mut log, first) = Log::begin(header(plan(&["a", "b"], 25_000)));
    let refusal = |rest: String| Log::read((first.clone() + &rest).as_bytes()).err().unwrap().to_string();
    assert!(refusal(" ".repeat((16 << 20) + 1) + "\n").contains("line 2 is damaged: it has 16777217 bytes"));
    let seen = log.add(&Entry::Unblinded).unwrap();
    assert!(refusal(seen.repeat(1_000_001)).contains("line 1000002 is damaged: the log already has 1000000"));
}

#[test]
fn spaces_around_a_reason_do_not_widen_the_report() {
    let (mut log, _) = run(plan(&["a"], 1), |_| true);
    log.add(&void(1, &format!("{}slipped", " ".repeat(70_000)))).unwrap();
    assert!(Report::new(&log).text().lines().all(|line| line.len() < 200));
}

#[test]
fn any_change_to_the_plan_is_named() {
    let then = header(plan(&["a", "b"], 2));
    then.check_same(&Header { order: then.plan.shuffled(1), ..then.clone() }).unwrap();
    let named = |change: fn(&mut Header), name: &str| {
        let mut now = then.clone();
        change(&mut now);
        assert!(then.check_same(&now).unwrap_err().to_string().contains(name), "{name}");
    };
    named(|now| now.place = Place::Simulator, "place");
    named(|now| now.plan.task.push('x'), "`task`");
    named(|now| now.plan.starts += 1, "`starts` was 2 and is 3");
    named(|now| now.plan.seed += 1, "`seed`");
    named(|now| now.plan.policies[1].conditions.clear(), "policies");
    named(|now| now.digests.values_mut().for_each(|digest| digest.push('0')), "policy \"a\" changed");
}

#[test]
fn plans_that_make_no_sense_or_give_a_policy_away_are_refused() {
    let mut uneven = plan(&["a", "b"], 1);
    uneven.policies[0].conditions.push(Condition::Offset(25));
    uneven.check(Place::Simulator).unwrap();
    for bad in [uneven, plan(&[], 1), plan(&["a", "a "], 1), plan(&[" "], 1), plan(&["a"], 0), plan(&["a"], u32::MAX)] {
        assert!(bad.check(Place::Rig).is_err(), "{bad:?}");
    }
    assert_eq!("fixed-mask+offset-50".parse::<Condition>().unwrap(), Condition::MaskedOffset(50));
    assert!("physical+offset-50".parse::<Condition>().is_err());
    assert_eq!("offset-25".parse::<Condition>().unwrap(), Condition::Offset(25));
    assert!(["offset-0", "offset-481", "offset", "masked"].iter().all(|text| text.parse::<Condition>().is_err()));
}

#[test]
fn users_text_stays_text_in_every_output() {
    let names = ["=1+1", " @SUM(A1);-2", "</text><script>x</script>", "a|b [c](d) *e*\n# f", "\x1b[2J\u{202e}\0"];
    let (mut log, _) = run(Plan { task: "<b>&\x07".into(), ..plan(&names, 1) }, |_| true);
    log.add(&void(1, "+cmd\r|")).unwrap();
    let report = Report::new(&log);
    let files = HashMap::from(report.files().unwrap());
    for text in files.values().chain([&report.text()]) {
        assert!(!text.contains(|c: char| c != '\n' && c.is_control() || c == '\u{202e}'));
    }
    for name in ["cells.csv", "pairs.csv", "trials.csv"] {
        for record in csv::Reader::from_reader(files[name].as_bytes()).records() {
            let record = record.unwrap();
            let mut cells = record.iter().filter(|cell| cell.parse::<f64>().is_err()).flat_map(|cell| cell.split(';'));
            assert!(!cells.any(|cell| cell.trim().starts_with(['=', '+', '-', '@'])), "{record:?}");
        }
    }
    let svg = roxmltree::Document::parse(&files["plot.svg"]).unwrap();
    assert!(!svg.descendants().any(|node| node.has_tag_name("script") || node.has_tag_name("b")));
    assert!(svg.descendants().any(|node| node.text().is_some_and(|text| text.contains(names[2]))));
    assert!(files["report.md"].contains(r"| a\|b \[c\](d) \*e\*\\n\# f |") && !files["report.md"].contains("<script>"));
}

#[test]
fn masks_always_move_and_offsets_have_their_length() {
    let route = mask_route(&[0, 1, 2], 5);
    assert!(route.windows(2).all(|pair| pair[0] != pair[1]) && (0..3).all(|region| route.contains(&region)));
    assert!(route == mask_route(&[0, 1, 2], 5) && route != mask_route(&[0, 1, 2], 6));
    let [x, y] = offset_vector(25, 5);
    assert!((x.hypot(y) - 25.0).abs() < 1e-9 && offset_vector(25, 6) != [x, y]);
}
