//! Which instruction each Intel PT packet binds to, against libipt.
