// Truth: most of the CPU time is in `inner`, which `outer` calls.
// Run it with --no-turbo-inlining and --always-sparkplug, so that both have frames of their own.
function inner(x) {
  for (let i = 0; i < 20000; i++) x = (x * 31 + i) | 0;
  return x;
}

function outer(x) {
  for (let i = 0; i < 10; i++) x ^= inner(x);
  return x;
}

const start = process.cpuUsage();
let result = 1;
while (process.cpuUsage(start).user < 600000) result = outer(result);
console.log(process.pid);
