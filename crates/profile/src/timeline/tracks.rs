//! Quantities that change over time.

use super::blind::BlindSpots;
use super::{Departure, Stay};

/// A finer track is averaged down to about this many.
const MOST_POINTS: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unit {
    /// A count or a ratio, which the track's name explains.
    Number,
    Bytes,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reading {
    Level(f64),
    /// Nothing was measured, for this reason.
    Gap(&'static str),
}

/// Its reading holds until the next point.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub time: u64,
    pub reading: Reading,
}

pub struct Track {
    pub name: String,
    pub unit: Unit,
    /// In order of time.
    pub points: Vec<Point>,
    /// If not 0, a level is the mean over up to so many nanoseconds.
    pub resolution: u64,
}

impl Track {
    /// `points` are in order of time. Of those with one time, the last counts.
    pub fn new(name: String, unit: Unit, mut points: Vec<Point>) -> Self {
        points.dedup_by(|later, earlier| {
            let is_simultaneous = later.time == earlier.time;
            if is_simultaneous {
                *earlier = *later;
            }
            is_simultaneous
        });
        points.dedup_by_key(|point| point.reading);
        let mut resolution = 0;
        if points.len() > MOST_POINTS {
            resolution = (points[points.len() - 1].time - points[0].time) / MOST_POINTS as u64 + 1;
            points = average(&points, resolution);
        }
        Self {
            name,
            unit,
            points,
            resolution,
        }
    }
}

/// Joins each run of short readings into their mean, over the time that was measured.
fn average(points: &[Point], resolution: u64) -> Vec<Point> {
    let mut joined = Vec::new();
    let mut first = 0;
    while first < points.len() {
        let time = points[first].time;
        let ends_in_time = |pair: &&[Point]| pair[1].time - time <= resolution;
        let (mut count, mut sum, mut measured) = (0, 0.0, 0.0);
        for pair in points[first..].windows(2).take_while(ends_in_time) {
            count += 1;
            if let Reading::Level(level) = pair[0].reading {
                let duration = (pair[1].time - pair[0].time) as f64;
                (sum, measured) = (sum + level * duration, measured + duration);
            }
        }
        let reading = match measured > 0.0 {
            true => Reading::Level(sum / measured),
            false => points[first].reading,
        };
        joined.push(Point { time, reading });
        first += count.max(1);
    }
    joined
}

/// How many threads were on a CPU, and how many had been pushed off one.
pub(super) fn of_stays(stays: &[Stay], blind: &BlindSpots) -> Vec<Track> {
    let running = stays.iter().map(|it| (it.start, it.end));
    let preempted = (stays.iter())
        .filter(|it| it.departure == Departure::Preempted)
        .filter_map(|it| Some((it.end, it.resumed?)));
    let tracks = [
        overlaps("Threads running", running, blind),
        overlaps("Threads preempted", preempted, blind),
    ];
    tracks.into_iter().flatten().collect()
}

fn overlaps(
    name: &str,
    intervals: impl Iterator<Item = (u64, u64)>,
    blind: &BlindSpots,
) -> Option<Track> {
    // A time, and how the numbers of intervals and of blind spots change at it.
    let mut steps: Vec<(u64, i32, i32)> = intervals
        .flat_map(|(start, end)| [(start, 1, 0), (end, -1, 0)])
        .collect();
    if steps.is_empty() {
        return None;
    }
    steps.extend((blind.0.iter()).flat_map(|spot| [(spot.start, 0, 1), (spot.end, 0, -1)]));
    steps.sort_unstable();
    let (mut level, mut spots) = (0, 0);
    let point = |&(time, step, spot): &(u64, i32, i32)| {
        (level, spots) = (level + step, spots + spot);
        let reading = match spots {
            0 => Reading::Level(level.into()),
            _ => Reading::Gap("records were lost"),
        };
        Point { time, reading }
    };
    let points = steps.iter().map(point).collect();
    Some(Track::new(name.into(), Unit::Number, points))
}

#[cfg(test)]
mod tests {
    use super::Reading::{Gap, Level};
    use super::*;

    fn points(readings: &[(u64, Reading)]) -> Vec<Point> {
        let point = |&(time, reading)| Point { time, reading };
        readings.iter().map(point).collect()
    }

    #[test]
    fn averaging_weighs_by_time_and_keeps_long_gaps() {
        let fine = points(&[
            (0, Level(1.0)),
            (3, Level(5.0)),
            (4, Gap("off")),
            (5, Gap("unplugged")),
            (100, Level(7.0)),
        ]);
        assert_eq!(
            average(&fine, 10),
            points(&[(0, Level(2.0)), (5, Gap("unplugged")), (100, Level(7.0))])
        );
    }

    #[test]
    fn threads_are_counted_except_where_records_were_lost() {
        let stay = |start, end, thread, departure, resumed| Stay {
            start,
            end,
            thread,
            cpu: None,
            migrated_from: None,
            departure,
            resumed,
        };
        let stays = [
            stay(0, 10, 0, Departure::Preempted, Some(20)),
            stay(10, 30, 1, Departure::Blocked, Some(50)),
            stay(20, 40, 0, Departure::Exited, None),
            stay(50, 60, 1, Departure::Exited, None),
        ];
        let tracks = of_stays(&stays, &BlindSpots::default());
        let levels = |levels: &[(u64, u8)]| {
            let levels = levels.iter().map(|&(time, it)| (time, Level(it.into())));
            points(&levels.collect::<Vec<_>>())
        };
        assert_eq!(
            tracks[0].points,
            levels(&[(0, 1), (20, 2), (30, 1), (40, 0), (50, 1), (60, 0)])
        );
        assert_eq!(tracks[1].points, levels(&[(10, 1), (20, 0)]));

        let tracks = of_stays(&stays, &BlindSpots(vec![25..35, 40..50]));
        let lost = Gap("records were lost");
        assert_eq!(
            tracks[0].points[2..6],
            points(&[(25, lost), (35, Level(1.0)), (40, lost), (50, Level(1.0))])
        );
    }
}
