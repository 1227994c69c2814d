// Loaded before the program. SIGUSR2 moves the wall clock on and leaves the timers alone, as the sleep of a machine does.
const { now } = Date;
let skippedMs = 0;
Date.now = () => now() + skippedMs;
process.on('SIGUSR2', () => {
  skippedMs += 3_600_000;
  process.stderr.write('an hour has passed\n');
});
