import { loadBundleRecord, type BundleFlags } from '../../commands/bundle-record.js';
import { openTarget, whenSyncerActs } from '../../commands/target.js';
import { EXIT } from '../../runtime/exit-status.js';
import { editRuns } from '../../bundle/controller/history.js';
import { setupOptionsOf, type Io } from '../io.js';
import { printError, printWarnings } from '../terminal.js';

export async function triggerCommand(options: BundleFlags, [releaseName]: string[], io: Io): Promise<number> {
  const target = await openTarget(options, releaseName, setupOptionsOf(io, options));
  const { bundle, record } = await loadBundleRecord(target, options.bundle);
  printWarnings(io, target.release?.warnings);
  if (bundle.suspend) {
    printError(io, `the bundle ${bundle.name} is suspended; remove suspend: true from its config first`);
    return EXIT.blocked;
  }
  await editRuns(record, bundle, (runs) => ({ ...runs, asked: runs.asked + 1 }));
  const effect = target.release
    ? whenSyncerActs(target.release)
    : 'If vcsync run is running, it starts the run now. Otherwise, run vcsync sync.';
  io.stdout.write(`Asked for a run of ${bundle.name}. ${effect}\n`);
  return EXIT.done;
}
