//! Runs a decoder over each chunk.

use corescope_trace::parallel::{End, Pass};
use corescope_trace::{Checkpoint, Code, Config, Context, Decoder, Event, Range, Sink, Space};

/// Code that may depend on how far the trace has come.
pub trait Follow: Code {
    /// The next bytes are at this offset in their source.
    fn seek(&mut self, _offset: u64) {}
    fn observe(&mut self, _event: &Event) {}
}

/// What becomes of the ranges and events of a chunk.
pub trait Style {
    type Output: Default + Send;

    fn clear(output: &mut Self::Output);
    fn range(&self, source: usize, range: Range, output: &mut Self::Output);
    fn event(&self, source: usize, offset: u64, event: Event, output: &mut Self::Output);
    fn chunk(_bytes: u64, _packets: u64, _continuations: u64, _output: &mut Self::Output) {}
}

pub struct Decoding<C, S: Style> {
    decoder: Option<Decoder>,
    client: Client<C, S>,
}

struct Client<C, S: Style> {
    code: C,
    style: S,
    source: usize,
    output: S::Output,
}

impl<C, S: Style> Decoding<C, S> {
    pub fn new(code: C, style: S) -> Self {
        Decoding {
            decoder: None,
            client: Client {
                code,
                style,
                source: 0,
                output: S::Output::default(),
            },
        }
    }
}

impl<C: Follow, S: Style> Pass for Decoding<C, S> {
    type State = Checkpoint;
    type Output = S::Output;

    fn fresh(config: &Config, offset: u64) -> Checkpoint {
        Checkpoint::fresh(config, offset)
    }

    fn clear(output: &mut S::Output) {
        S::clear(output);
    }

    fn run(
        &mut self,
        source: usize,
        state: Checkpoint,
        bytes: &[u8],
        end: End,
        output: &mut S::Output,
    ) -> Checkpoint {
        let (decoder, client) = (
            self.decoder
                .get_or_insert_with(|| Decoder::new(state.config())),
            &mut self.client,
        );
        (client.source, client.output) = (source, std::mem::take(output));
        let before = (decoder.packets(), decoder.continuations());
        decoder.restore(state);
        client.code.seek(decoder.offset());
        decoder.feed(bytes, client);
        match end {
            End::More => {}
            End::Stop => decoder.finish(client),
            End::Loss => decoder.interrupt(client),
        }
        *output = std::mem::take(&mut client.output);
        S::chunk(
            bytes.len() as u64,
            decoder.packets() - before.0,
            decoder.continuations() - before.1,
            output,
        );
        decoder.checkpoint()
    }
}

impl<C: Code, S: Style> Code for Client<C, S> {
    fn space(&mut self, context: &Context) -> Space {
        self.code.space(context)
    }

    fn bytes(&mut self, space: Space, address: u64) -> Option<&[u8]> {
        self.code.bytes(space, address)
    }

    fn is_traced(&mut self, space: Space, address: u64) -> bool {
        self.code.is_traced(space, address)
    }
}

impl<C: Follow, S: Style> Sink for Client<C, S> {
    #[inline]
    fn range(&mut self, range: Range) {
        self.style.range(self.source, range, &mut self.output);
    }

    #[inline]
    fn event(&mut self, offset: u64, event: Event) {
        self.code.observe(&event);
        self.style
            .event(self.source, offset, event, &mut self.output);
    }
}
