mod corpus;
mod listing;
mod support;
