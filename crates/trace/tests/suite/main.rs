mod any_bytes;
mod capture;
mod corpus;
mod exercise;
mod listing;
mod recorder;
