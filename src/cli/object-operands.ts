import type { Io } from './io.js';
import { printError } from './terminal.js';

/** Splits the operands `[RELEASE] RESOURCE NAME`. If one is missing, it prints an error and returns undefined. */
export function objectOperands(
  operands: readonly string[],
  config: string | undefined,
  io: Io,
): { releaseName: string | undefined; spelling: string; text: string } | undefined {
  const [releaseName, spelling, text] = operands.length > 2 ? operands : [undefined, ...operands];
  if (spelling !== undefined && text !== undefined && (releaseName ?? config) !== undefined)
    return { releaseName, spelling, text };
  printError(io, 'give either -c FILE or RELEASE -n NAMESPACE, and then a resource and a name, such as pod shop/web');
  return undefined;
}
