import { loadBundleRecord, type BundleFlags } from '../../commands/bundle-record.js';
import { EXIT } from '../../runtime/exit-status.js';
import { editRuns } from '../../bundle/controller/history.js';
import type { Io } from '../io.js';
import { printError } from '../terminal.js';

export async function triggerCommand(options: BundleFlags, io: Io): Promise<number> {
  const { bundle, record } = await loadBundleRecord(options, io);
  if (bundle.suspend) {
    printError(io, `the bundle ${bundle.name} is suspended; remove suspend: true from its config first`);
    return EXIT.blocked;
  }
  await editRuns(record, bundle, (runs) => ({ ...runs, asked: runs.asked + 1 }));
  io.stdout.write(
    `Asked for a run of ${bundle.name}. If vcsync run is running, it starts the run now. Otherwise, run vcsync sync.\n`,
  );
  return EXIT.done;
}
