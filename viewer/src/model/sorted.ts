/** How many of the ascending `values` are below `limit`, given that the first `from` are. */
export function countBelow(values: ArrayLike<number>, limit: number, from = 0): number {
  let to = values.length;
  while (from < to) {
    const middle = (from + to) >>> 1;
    if (values[middle] < limit) from = middle + 1;
    else to = middle;
  }
  return from;
}

/** The least of the ascending `values` that this share of them does not exceed. */
export function percentile(values: ArrayLike<number>, percent: number): number {
  return values[Math.max(1, Math.ceil((values.length * percent) / 100)) - 1];
}

export function clamp(value: number, least: number, most: number): number {
  return Math.max(least, Math.min(value, most));
}

/** For each of `groups` values, the rows that have it, in order. */
export function rowsByValue(column: Int32Array, groups: number): number[][] {
  const rows = Array.from({ length: groups }, (): number[] => []);
  for (let row = 0; row < column.length; row++) if (column[row] >= 0) rows[column[row]].push(row);
  return rows;
}

/** Computes a value when it is first asked for. */
export function lazy<T>(compute: () => T): () => T {
  let known: [T] | null = null;
  return () => (known ??= [compute()])[0];
}
