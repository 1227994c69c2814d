import { mkdir, writeFile } from 'node:fs/promises';
import { dirname } from 'node:path';
import { EXIT } from '../../runtime/exit-status.js';
import { tenantLocationOf, type TenantLocationFlags } from '../../commands/config-flags.js';
import { shellWord } from '../../commands/shell-word.js';
import { starterConfig } from '../../commands/starter-config.js';
import { InputError } from '../../yaml/input-error.js';
import type { TenantConfig } from '../../config/schema.js';
import { errnoOf } from '../../kube/errors.js';
import type { Io } from '../io.js';
import { printable } from '../terminal.js';

export interface InitOptions extends TenantLocationFlags {
  readonly config: string;
  readonly preset: TenantConfig['preset'];
  readonly force?: boolean;
}

export async function initCommand(options: InitOptions, io: Io): Promise<number> {
  const { config: file, preset, force } = options;
  const text = starterConfig(tenantLocationOf(options, dirname(file)), preset);
  if (file === '-') {
    io.stdout.write(text);
    return EXIT.done;
  }
  const refuse = (message: string): never => {
    throw new InputError([{ position: { file }, message }]);
  };
  await mkdir(dirname(file), { recursive: true }).catch((error: unknown) =>
    refuse(`its folder cannot be created (${errnoOf(error)}); choose another path with -c`),
  );
  await writeFile(file, text, { flag: force ? 'w' : 'wx' }).catch((error: unknown) =>
    refuse(
      errnoOf(error) === 'EEXIST'
        ? 'this file exists; pass --force to overwrite it, or name another with -c'
        : `cannot be written (${errnoOf(error)}); choose another path with -c`,
    ),
  );
  io.stdout.write(`${printable(`Wrote ${file}. Edit it, then run: vcsync check -c ${shellWord(file)}`)}\n`);
  return EXIT.done;
}
