const PATHS = /\b(?:\w+::)+(?=\w+(?:::|[<>, )]))/g;
const ARGUMENTS = /(?<=[\w}])(?:<[^<>]*>|\([^()]*\))/g;

/**
 * Drops the least telling parts of a C++ or Rust name until it has about so many letters: first
 * its arguments, and then its path from the left.
 */
export function shortened(name: string, letters: number): string {
  if (name.length <= letters) return name;
  name = name.replace(/ \(inlined\)$/, "");
  for (let before = ""; name !== before && name.length > letters;) {
    [before, name] = [name, name.replace(ARGUMENTS, "")];
  }
  if (name.length > letters) name = name.replace(PATHS, "");
  // A closure is known only by the function that it is in.
  const parts = name.split(/::(?=\w+(?:::|$))(?![^<]*>)/);
  while (parts.length > 1 && parts.join("::").length > letters) parts.shift();
  return parts.join("::");
}
