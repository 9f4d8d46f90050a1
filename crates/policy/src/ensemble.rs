//! ACT's temporal ensembling: each row is a weighted mean of every plan that reaches its time.

use std::collections::VecDeque;

pub struct Ensemble {
    /// By how many periods a plan is newer than the oldest that reaches the same time. One for each row.
    weights: Vec<f64>,
    /// Each with the number of the observation that it was made from, oldest first.
    plans: VecDeque<(usize, Vec<f32>)>,
}

impl Ensemble {
    pub fn new(coefficient: f64, rows: usize) -> Self {
        Self { weights: (0..rows).map(|age| (-coefficient * age as f64).exp()).collect(), plans: VecDeque::new() }
    }

    pub fn reset(&mut self) {
        self.plans.clear();
    }

    /// Takes the plan made from observation `now`, in place of any other from it, and gives as many rows. The first
    /// is LeRobot's action. Weights go by time, so observations without a plan do not change how far back they reach.
    pub fn add(&mut self, now: usize, plan: Vec<f32>) -> Vec<f32> {
        let (rows, mut means) = (self.weights.len(), Vec::with_capacity(plan.len()));
        let joints = plan.len() / rows;
        self.plans.retain(|&(made, _)| made < now && now < made + rows);
        self.plans.push_back((now, plan));
        for time in now..now + rows {
            let first = self.plans.partition_point(|(made, _)| made + rows <= time);
            let (mut sums, mut total) = (vec![0.0; joints], 0.0);
            for (made, plan) in self.plans.range(first..) {
                let (weight, row) = (self.weights[made - self.plans[first].0], &plan[(time - made) * joints..]);
                sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += weight * f64::from(value));
                total += weight;
            }
            means.extend(sums.iter().map(|sum| (sum / total) as f32));
        }
        means
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plans_that_agree_on_each_time_are_unchanged_whichever_are_skipped() {
        let mut ensemble = Ensemble::new(0.3, 5);
        for now in [0, 1, 4, 4, 6, 20, 23] {
            let plan: Vec<_> = (now..now + 5).flat_map(|time| [time as f32, -2.0 * time as f32]).collect();
            assert_eq!(ensemble.add(now, plan.clone()), plan);
        }
    }

    #[test]
    fn a_weight_halves_with_each_period_and_a_second_plan_replaces_the_first() {
        let mut ensemble = Ensemble::new(std::f64::consts::LN_2, 4);
        ensemble.add(0, vec![0.0; 4]);
        ensemble.add(2, vec![99.0; 4]);
        assert_eq!(ensemble.add(2, vec![5.0; 4]), [1.0, 1.0, 5.0, 5.0]);
        assert_eq!(ensemble.add(3, vec![8.0; 4]), [(5.0 / 4.0 + 1.0) / 1.375, 6.0, 6.0, 8.0]);
        ensemble.reset();
        assert_eq!(ensemble.add(4, vec![3.0; 4]), [3.0; 4]);
    }
}
