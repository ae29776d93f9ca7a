//! The spans of the `tracing` crate as regions.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tracing_core::Subscriber;
use tracing_core::span::Id;
use tracing_subscriber::layer::{Context, Layer};
use tracing_subscriber::registry::{ExtensionsMut, LookupSpan};

use super::{begin, end, link, listeners};

/// Makes a region of each stay in a span, with the span's name. It needs the feature `tracing`.
///
/// A stay depends on the span's previous one, as each poll of a future does, and on the latest stay
/// in each span that it `follows_from`.
///
/// ```
/// use tracing_subscriber::prelude::*;
///
/// let subscriber = tracing_subscriber::registry().with(corescope::RegionLayer::new());
/// tracing::subscriber::with_default(subscriber, || {
///     let _parse = tracing::info_span!("parse").entered();
/// });
/// ```
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct RegionLayer;

impl RegionLayer {
    /// The layer.
    pub fn new() -> Self {
        Self
    }
}

#[derive(Default)]
struct History {
    /// The region of the latest stay. Spans that follow from this one may outlive it.
    latest: Arc<AtomicU64>,
    follows: Vec<Arc<AtomicU64>>,
}

thread_local! {
    /// The spans that this thread is in, and their regions.
    static ENTERED: RefCell<Vec<(Id, u64)>> = const { RefCell::new(Vec::new()) };
}

fn with_history<T>(mut extensions: ExtensionsMut<'_>, work: impl FnOnce(&mut History) -> T) -> T {
    if let Some(history) = extensions.get_mut() {
        return work(history);
    }
    let mut history = History::default();
    let result = work(&mut history);
    extensions.insert(history);
    result
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for RegionLayer {
    fn on_follows_from(&self, id: &Id, follows: &Id, context: Context<'_, S>) {
        let (false, Some(span), Some(earlier)) = (
            listeners::are_absent(),
            context.span(id),
            context.span(follows),
        ) else {
            return;
        };
        let earlier = with_history(earlier.extensions_mut(), |history| {
            Arc::clone(&history.latest)
        });
        let current = ENTERED.try_with(|entered| {
            entered
                .borrow()
                .iter()
                .rfind(|(it, _)| it == id)
                .map(|(_, region)| *region)
        });
        match current {
            Ok(Some(region)) => link(region, earlier.load(Relaxed)),
            _ => with_history(span.extensions_mut(), |history| {
                history.follows.push(earlier)
            }),
        }
    }

    fn on_enter(&self, id: &Id, context: Context<'_, S>) {
        if listeners::are_absent() {
            return;
        }
        let Some(span) = context.span(id) else { return };
        let _ = ENTERED.try_with(|entered| {
            let region = begin(|| span.name().as_bytes());
            let is_nested = entered.borrow().iter().any(|(it, _)| it == id);
            entered.borrow_mut().push((id.clone(), region));
            if region != 0 && !is_nested {
                with_history(span.extensions_mut(), |history| {
                    link(region, history.latest.swap(region, Relaxed));
                    history
                        .follows
                        .drain(..)
                        .for_each(|earlier| link(region, earlier.load(Relaxed)));
                });
            }
        });
    }

    fn on_exit(&self, id: &Id, _: Context<'_, S>) {
        let _ = ENTERED.try_with(|entered| {
            let mut entered = entered.borrow_mut();
            if let Some(position) = entered.iter().rposition(|(it, _)| it == id) {
                end(entered.remove(position).1);
            }
        });
    }
}
