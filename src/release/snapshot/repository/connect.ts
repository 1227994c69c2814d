// Checks that a repository can be used, and initializes an empty one.
//
// `restic init` takes no lock. If two runs race, both succeed: the last one's config stays, and so do both keys. With
// one password for both, restic may then pick the key that does not fit the config, and the repository is unusable. So
// each release initializes with a temporary password of its own. The one whose config stays removes the other keys, and
// sets the real password. The temporary password is derived from the real one, so a later run can finish after a crash.
import * as z from 'zod';
import { tryParseJson } from '../../../json/text.js';
import type { CommandResult } from '../jobs/command.js';
import { EXIT_CODE, failureOf } from './failure.js';
import type { Restic } from './restic.js';

const CONNECT_TIMEOUT_MS = 35_000;
/** A racing run that has found the repository empty writes its config within this time. */
const SETTLE_MS = 3000;
/** How many times a run checks whether another has finished initializing. It pauses for `SETTLE_MS` in between. */
const MAX_CHECKS = 4;

const keysSchema = z.array(z.object({ id: z.string(), current: z.boolean() }));

export interface Initialization {
  /** Differs between the releases that may race. */
  readonly releaseKey: string;
  readonly pause: (ms: number) => Promise<void>;
  readonly progress: (text: string) => void;
}

async function readConfig(restic: Restic): Promise<CommandResult> {
  return restic.attempt(['cat', 'config', '--no-lock'], { timeoutMs: CONNECT_TIMEOUT_MS });
}

/** Does nothing unless the repository has this release's temporary password. */
async function setRealPassword(restic: Restic, passwordSuffix: string): Promise<void> {
  const listed = await restic.attempt(['key', 'list', '--json', '--no-lock'], { passwordSuffix });
  if (listed.exitCode !== 0) return;
  for (const { id, current } of keysSchema.parse(tryParseJson(listed.stdout)))
    if (!current) await restic.run(['key', 'remove', id], { passwordSuffix });
  await restic.run(['key', 'passwd', `--new-password-file=${restic.passwordFile}`], { passwordSuffix });
}

async function initialize(
  restic: Restic,
  first: CommandResult,
  { releaseKey, pause, progress }: Initialization,
): Promise<CommandResult> {
  const passwordSuffix = ` initializing ${releaseKey}`;
  if (first.exitCode === EXIT_CODE.noRepository) {
    progress('Initializing the repository.');
    // restic refuses a location that has a config, a key or a snapshot.
    const created = await restic.attempt(['init'], { passwordSuffix });
    await pause(SETTLE_MS);
    if (created.exitCode !== 0 && (await readConfig(restic)).exitCode === EXIT_CODE.noRepository) return created;
  }
  await setRealPassword(restic, passwordSuffix);
  for (let check = 1; ; check++) {
    const result = await readConfig(restic);
    if (result.exitCode !== EXIT_CODE.wrongPassword || check === MAX_CHECKS) return result;
    await pause(SETTLE_MS);
  }
}

/** Throws a `RepositoryError` if the repository cannot be opened. With `initialization`, an empty one is initialized. */
export async function connectToRepository(restic: Restic, initialization?: Initialization): Promise<void> {
  let result = await readConfig(restic);
  if (initialization && [EXIT_CODE.noRepository, EXIT_CODE.wrongPassword].includes(result.exitCode))
    result = await initialize(restic, result, initialization);
  if (result.exitCode !== 0) throw failureOf(restic.settings, result);
  // This removes only locks that have not been renewed for 30 minutes. If it fails, the next step says why.
  await restic.attempt(['unlock']);
}
