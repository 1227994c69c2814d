// A process that starts a sandbox and never stops it. It exits when its input closes.
import { startSandbox } from '../../src/sandbox/sandbox.js';

await startSandbox(JSON.parse(process.argv[2]!));
process.stdin.on('end', () => process.exit(0)).resume();
process.stdout.write('ready\n');
