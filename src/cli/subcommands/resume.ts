import { EXIT } from '../../runtime/exit-status.js';
import { convergeOnce } from '../../commands/once.js';
import { openTarget, requiredTenant, whenSyncerActs, type TargetFlags } from '../../commands/target.js';
import { blockingProblemOf } from '../../runtime/report.js';
import { setUp } from '../../runtime/setup/setup.js';
import { setupOptionsOf, type Io } from '../io.js';
import { titleOf } from '../report-text.js';
import { printError, confirm, printable, printWarnings } from '../terminal.js';

export async function resumeCommand(
  options: TargetFlags & { yes?: boolean },
  [releaseName]: string[],
  io: Io,
): Promise<number> {
  const target = await openTarget(options, releaseName, setupOptionsOf(io, options));
  const { release } = target;
  const tenant = requiredTenant(target);
  printWarnings(io, release?.warnings);
  const outage = await release?.findOutage();
  // Releasing records the tenant cluster's identity and the number of approved deletes, so it needs both clusters.
  if (release && outage !== undefined) {
    const { brake, problems } = release.summary;
    const state = brake === undefined ? 'is not recorded as set' : `is set: ${printable(brake)}`;
    const isRecordReadable = problems !== undefined;
    if (isRecordReadable) io.stdout.write(`The brake of ${tenant} ${state}.\n`);
    printError(io, `nothing was released, because the changes that the brake holds cannot be listed: ${outage}`);
    return EXIT.failed;
  }
  const setup = await setUp(target.origin, target.options);
  const { report, mirrors } = await convergeOnce(setup, { mode: 'plan', signal: io.signal });
  for (const error of report.errors) printError(io, error);
  // After an error, the list of held changes may be incomplete, so do not ask the user to approve it.
  if (report.errors.size > 0) return EXIT.failed;
  const brake = mirrors[0]?.brake;
  if (brake?.cause === undefined) {
    io.stdout.write(`The brake of ${tenant} is not set.\n`);
    return EXIT.done;
  }
  const held = report.entries.flatMap((entry) => {
    const blocking = blockingProblemOf(entry);
    if (blocking?.state !== 'held') return [];
    const fields = blocking.basis === 'overwrite' ? `: ${printable(blocking.fields.join(', '))}` : '';
    return [`  ${blocking.basis.padEnd(9)}  ${titleOf(entry)}${fields}`];
  });
  io.stdout.write(
    [
      `The brake of ${tenant} is set: ${printable(brake.cause)}.`,
      `It holds back ${held.length} changes ${brake.reasonToHoldWrites('host') ? 'on the host' : "in the tenant's cluster"}:`,
      ...held,
      '',
    ].join('\n'),
  );
  if (!options.yes && !(await confirm(io, 'Release it?'))) {
    printError(io, 'the brake stays set; answer yes, or pass --yes, to release it');
    return EXIT.blocked;
  }
  await brake.release();
  const effect = release ? whenSyncerActs(release) : 'A running vcsync goes on by itself; otherwise run vcsync sync.';
  io.stdout.write(`Released. ${effect}\n`);
  return EXIT.done;
}
