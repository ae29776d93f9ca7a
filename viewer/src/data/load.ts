import { readTables, type TableIndex } from "./columns";
import type { Data, Facts, Tables } from "./types";

const NEWLINE = 10;

/** From base64 of a zlib stream that holds one line of JSON, and then the columns. */
export async function load(text: string): Promise<Data> {
  const letters = atob(text);
  const packed = new Uint8Array(letters.length);
  for (let at = 0; at < packed.length; at++) packed[at] = letters.charCodeAt(at);
  const stream = new Response(packed).body!.pipeThrough(new DecompressionStream("deflate"));
  const bytes = new Uint8Array(await new Response(stream).arrayBuffer());

  const end = bytes.indexOf(NEWLINE);
  const json = new TextDecoder().decode(bytes.subarray(0, end));
  const facts = JSON.parse(json) as Facts & { tables: TableIndex };
  return { ...facts, ...(readTables(facts.tables, bytes.subarray(end + 1)) as unknown as Tables) };
}
