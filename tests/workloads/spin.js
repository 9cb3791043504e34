// Spins in inner(), called from outer(). Run with --no-turbo-inlining to keep them apart.
function inner(sum) {
  for (let i = 0; i < 1e5; i++) sum = (sum * 31 + i) | 0;
  return sum;
}

function outer() {
  let sum = 0;
  for (const end = Date.now() + 1000; Date.now() < end; ) sum = inner(sum);
}

outer();
require("fs").rmSync(`/tmp/perf-${process.pid}.map`, { force: true });
