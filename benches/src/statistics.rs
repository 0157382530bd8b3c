//! The median and spread of timings, and the test for a difference between two sets of them.

use serde::Serialize;

/// With fewer samples on a side, two spreads are often disjoint by chance.
pub const MIN_SAMPLE_COUNT: usize = 3;

/// The spread of up to this many samples is their whole range.
const UNTRIMMED_SAMPLE_COUNT: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Distribution {
    pub median: f64,
    pub quartiles: [f64; 2],
    /// The range of the samples without outliers. For every four samples after the fifth, the
    /// lowest and the highest are left out, so the range approaches `quartiles`.
    pub spread: [f64; 2],
    #[serde(rename = "samples")]
    pub sample_count: usize,
}

impl Distribution {
    /// # Panics
    /// If `values` is empty.
    pub fn from_values(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let last_index = values.len() - 1;
        let compute_quantile = |fraction: f64| {
            let position = fraction * last_index as f64;
            let (lower, upper) = (values[position as usize], values[position.ceil() as usize]);
            lower + (upper - lower) * position.fract()
        };
        let trim_count = values.len().saturating_sub(UNTRIMMED_SAMPLE_COUNT) / 4;
        Self {
            median: compute_quantile(0.5),
            quartiles: [0.25, 0.75].map(compute_quantile),
            spread: [values[trim_count], values[last_index - trim_count]],
            sample_count: values.len(),
        }
    }
}

/// How Clutch's cost, a time or a share of a core, compares with the vendor's.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Difference {
    Faster,
    Slower,
    /// The two spreads overlap.
    #[serde(rename = "no_difference")]
    WithinSpread,
    TooFewSamples,
}

impl Difference {
    pub fn from_distributions(vendor: &Distribution, clutch: &Distribution) -> Self {
        if vendor.sample_count.min(clutch.sample_count) < MIN_SAMPLE_COUNT {
            Self::TooFewSamples
        } else if clutch.spread[1] < vendor.spread[0] {
            Self::Faster
        } else if clutch.spread[0] > vendor.spread[1] {
            Self::Slower
        } else {
            Self::WithinSpread
        }
    }

    pub fn as_str(self) -> &'static str {
        match self {
            Self::Faster => "faster",
            Self::Slower => "slower",
            Self::WithinSpread => "no difference",
            Self::TooFewSamples => "spread unknown",
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn compare_values(vendor: &[f64], clutch: &[f64]) -> Difference {
        let [vendor, clutch] = [vendor, clutch].map(|side| Distribution::from_values(side.into()));
        Difference::from_distributions(&vendor, &clutch)
    }

    #[test]
    fn quantiles_interpolate_and_ignore_outlier() {
        let distribution = Distribution::from_values(vec![4.0, 1000.0, 1.0, 2.0, 3.0]);
        assert_eq!((distribution.median, distribution.quartiles), (3.0, [2.0, 4.0]));
        assert_eq!(Distribution::from_values(vec![1.0, 2.0]).median, 1.5);
    }

    #[test]
    fn spread_is_whole_range_of_few_samples_and_middle_half_of_many() {
        let compute_spread =
            |count: u32| Distribution::from_values((1..=count).map(f64::from).collect()).spread;
        assert_eq!(compute_spread(1), [1.0, 1.0]);
        assert_eq!(compute_spread(8), [1.0, 8.0]);
        assert_eq!(compute_spread(9), [2.0, 8.0]);
        assert_eq!(compute_spread(1005), [251.0, 755.0]);
    }

    #[test]
    fn difference_requires_disjoint_spreads() {
        let (low, high) = ([1.0, 2.0, 3.0], [4.0, 5.0, 6.0]);
        assert_eq!(compare_values(&high, &low), Difference::Faster);
        assert_eq!(compare_values(&low, &high), Difference::Slower);
        assert_eq!(compare_values(&high, &[1.0, 2.0, 4.0]), Difference::WithinSpread);
        assert_eq!(compare_values(&high, &low[..2]), Difference::TooFewSamples);
    }
}
