use rand::RngExt;
use rgbs_calibrate::delay::{delay, thumbnail};
use rgbs_core::{Image, Stamped, Time};

use crate::{gauss, random};

/// To and fro, with no fixed period.
fn angle(seconds: f64) -> f64 {
    0.1 * (7.0 * seconds).sin() + 0.04 * (2.9 * seconds).sin()
}

/// Four seconds of what was true `late` before each stamp.
fn sampled<T>(rate_hz: u64, late: f64, mut value: impl FnMut(f64) -> T) -> Vec<Stamped<T>> {
    let times = (rate_hz..5 * rate_hz).map(|sample| Time(sample * 1_000_000_000 / rate_hz));
    times.map(|time| Stamped { time, value: value(time.seconds() - late) }).collect()
}

fn joint() -> Vec<Stamped<f64>> {
    sampled(100, 0.0, angle)
}

#[test]
fn a_camera_is_timed_by_a_moving_edge_whatever_else_it_sees() {
    let mut worst: f64 = 0.0;
    for seed in 0..20 {
        let mut random = random(seed);
        let late = random.random_range(-0.1..0.25);
        let frames = sampled(30, late, |time| {
            let pixel = |at: i32| {
                let at = f64::from(at);
                let finger = 80.0 * (at - 20.0 - 60.0 * angle(time)).clamp(0.0, 1.0);
                let passer_by = if (at - 40.0 - 45.0 * time).abs() < 15.0 { 150.0 } else { 0.0 };
                (finger + passer_by + gauss(&mut random, 3.0)) as f32
            };
            (0..300).map(pixel).collect::<Vec<_>>()
        });
        worst = worst.max((delay(&joint(), &frames, 4).unwrap() - late).abs());
    }
    println!("worst error of 20 cameras: {:.1} ms", worst * 1e3);
    assert!(worst < 0.005);
}

#[test]
fn touch_is_timed_by_a_pad_that_is_met_only_part_of_the_way() {
    for seed in 0..20 {
        let mut random = random(seed);
        let late = random.random_range(0.0..0.1);
        let force = |time: f64| (angle(time) + 0.03).max(0.0).powf(1.5) * 20.0;
        let touch = sampled(50, late, |time| vec![(force(time) + gauss(&mut random, 0.02)) as f32, 0.0]);
        assert!((delay(&joint(), &touch, 1).unwrap() - late).abs() < 0.005, "{seed}");
    }
}

#[test]
fn a_signal_that_does_not_follow_or_whose_delay_changes_gives_none() {
    let mut random = random(0);
    let noise = sampled(30, 0.0, |_| (0..300).map(|_| gauss(&mut random, 3.0) as f32).collect::<Vec<_>>());
    let dawn = sampled(30, 0.0, |time| vec![time as f32; 300]);
    let black = sampled(30, 0.0, |_| vec![0.0; 300]);
    let slipping = sampled(30, 0.0, |time| vec![angle(if time < 3.0 { time } else { time - 0.04 }) as f32]);
    for signal in [&noise[..], &dawn, &black, &slipping, &slipping[..10], &[]] {
        assert_eq!(delay(&joint(), signal, 1), None);
    }
    assert_eq!(delay(&sampled(100, 0.0, |_| 0.5), &slipping, 1), None);
}

#[test]
fn a_thumbnail_holds_the_mean_of_each_whole_square() {
    let mut frame = Image::black(161, 7);
    frame.rgb[..9].fill(255);
    let cells = thumbnail(&frame);
    assert_eq!((cells.len(), cells[0], cells[1]), (53 * 2, 85, 0));
    assert!(thumbnail(&Image::default()).is_empty());
}
