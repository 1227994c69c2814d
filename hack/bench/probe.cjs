// Loaded into the program under test, to tell the benchmark what that process has used.
const { existsSync, readFileSync } = require('node:fs');

const STATUS = '/proc/self/status';
// On Linux, `maxRSS` starts at that of the parent.
const peakKiB = () =>
  existsSync(STATUS) ? Number(/VmHWM:\s*(\d+)/.exec(readFileSync(STATUS, 'utf8'))[1]) : process.resourceUsage().maxRSS;

process.on('message', ({ collect }) => {
  if (collect) {
    require('node:v8').setFlagsFromString('--expose-gc');
    require('node:vm').runInNewContext('gc')();
  }
  const { user, system } = process.cpuUsage();
  const { rss, heapUsed } = process.memoryUsage();
  const [residentMiB, heapMiB] = [rss / 2 ** 20, heapUsed / 2 ** 20];
  process.send({ cpuSeconds: (user + system) / 1e6, peakMiB: peakKiB() / 1024, residentMiB, heapMiB });
});
process.channel.unref();
