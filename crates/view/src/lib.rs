//! Text, JSON and exports of a profile.
