// Reads what crates/view/src/html/columns.rs writes.

type Kind = "number" | "index" | "time";
type Column = Float64Array | Int32Array;

export type TableIndex = Record<string, { rows: number; columns: [string, Kind][] }>;

export function readTables(
  index: TableIndex,
  bytes: Uint8Array,
): Record<string, Record<string, Column>> {
  const tables: Record<string, Record<string, Column>> = {};
  let at = 0;
  for (const [table, { rows, columns }] of Object.entries(index)) {
    tables[table] = {};
    for (const [name, kind] of columns) {
      const values = new Float64Array(rows);
      at = readIntegers(bytes, at, values);
      tables[table][name] =
        kind === "index" ? indices(values) : kind === "time" ? times(values) : values;
    }
  }
  return tables;
}

function readIntegers(bytes: Uint8Array, at: number, values: Float64Array): number {
  for (let row = 0; row < values.length; row++) {
    let byte = bytes[at++];
    let value = byte & 0x7f;
    // Shifts would stop at 32 bits.
    for (let scale = 0x80; byte >= 0x80; scale *= 0x80) {
      byte = bytes[at++];
      value += (byte & 0x7f) * scale;
    }
    values[row] = value;
  }
  return at;
}

function indices(values: Float64Array): Int32Array {
  const column = new Int32Array(values.length);
  for (let row = 0; row < values.length; row++) column[row] = values[row] - 1;
  return column;
}

function times(steps: Float64Array): Float64Array {
  let time = 0;
  for (let row = 0; row < steps.length; row++) {
    const half = Math.floor(steps[row] / 2);
    time += 2 * half === steps[row] ? half : -half - 1;
    steps[row] = time;
  }
  return steps;
}
