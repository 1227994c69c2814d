import { EXIT } from '../../runtime/exit-status.js';
import { convergeOnce } from '../../commands/once.js';
import { blockingProblemOf } from '../../runtime/report.js';
import { setUp } from '../../runtime/setup/setup.js';
import { setupOptionsOf, type Io } from '../io.js';
import { titleOf } from '../report-text.js';
import { printError, confirm, printable } from '../terminal.js';

export async function resumeCommand(
  options: { config: string; tenant: string; yes?: boolean },
  io: Io,
): Promise<number> {
  const setup = await setUp(options.config, setupOptionsOf(io, options));
  const { report, mirrors } = await convergeOnce(setup, { mode: 'plan', signal: io.signal });
  for (const error of report.errors) printError(io, error);
  // After an error, the list of held changes may be incomplete, so do not ask the user to approve it.
  if (report.errors.size > 0) return EXIT.failed;
  const brake = mirrors[0]?.brake;
  if (brake?.cause === undefined) {
    io.stdout.write(`The brake of ${options.tenant} is not set.\n`);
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
      `The brake of ${options.tenant} is set: ${printable(brake.cause)}.`,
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
  io.stdout.write('Released. A running vcsync goes on by itself; otherwise run vcsync sync.\n');
  return EXIT.done;
}
