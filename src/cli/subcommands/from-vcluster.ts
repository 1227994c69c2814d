import { EXIT } from '../../runtime/exit-status.js';
import { tenantLocationOf, type TenantLocationFlags } from '../../commands/config-flags.js';
import { convertVcluster } from '../../commands/vcluster/convert.js';
import { formatPosition } from '../../yaml/input-error.js';
import { redactedKey } from '../../yaml/redacted-key.js';
import { parseYaml, readYamlFile } from '../../yaml/documents.js';
import { formatYaml } from '../../yaml/format.js';
import { escapeControls, stringifyJson } from '../../json/text.js';
import type { Io } from '../io.js';
import type { OutputFormat } from '../report-text.js';
import { printError, readStdin } from '../terminal.js';

/** Applies `redactedKey` to each quoted step of a formatted path. */
function withoutJoinedValues(path: string): string {
  return path.replace(/(?<=\[")(?:[^"\\]|\\.)*(?="\])/g, redactedKey);
}

export async function fromVclusterCommand(
  options: TenantLocationFlags & { output?: OutputFormat },
  [path = '']: string[],
  io: Io,
): Promise<number> {
  const location = tenantLocationOf(options, '.');
  const file = path === '-' ? '<stdin>' : path;
  const strictly = { repeatedKeys: 'error' } as const;
  const documents =
    path === '-' ? parseYaml(await readStdin(io, 'the values'), file, strictly) : await readYamlFile(path, strictly);
  const { config, notes, omitted: asWritten } = convertVcluster(documents, file, location);
  const omitted = asWritten.map((one) => ({ ...one, key: withoutJoinedValues(one.key) }));
  if (options.output === 'json') {
    io.stdout.write(`${escapeControls(stringifyJson({ config, omitted, notes: [...notes] }))}\n`);
    return EXIT.done;
  }
  io.stdout.write(notes.map((note) => `# ${escapeControls(note)}.\n`).join('') + formatYaml(config));
  for (const { key, line, reason } of omitted)
    printError(io, `${formatPosition({ file, line })}: ${key} is not carried over: ${reason}`);
  return EXIT.done;
}
