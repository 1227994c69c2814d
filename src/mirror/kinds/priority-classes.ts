import { parsePaths } from '../../json/path.js';
import type { KindImport, KindSync } from '../kind.js';
import { PRIORITY_CLASSES } from '../resources.js';

/** Every cluster has its own system PriorityClasses, so they are neither mirrored nor imported. */
export const isSystemClass = (name: string): boolean => name.startsWith('system-');

export const priorityClasses: KindSync = {
  resource: PRIORITY_CLASSES,
  lifecycle: 'plain',
  // A tenant's default must not become the host's default.
  fields: { withheld: parsePaths('globalDefault') },
  toHost: (copy, { source }) => (isSystemClass(source.metadata.name) ? undefined : copy),
};

export const importedPriorityClasses: KindImport = {
  resource: PRIORITY_CLASSES,
  lifecycle: 'plain',
  toVirtual: (priorityClass) => (isSystemClass(priorityClass.metadata.name) ? undefined : priorityClass),
};
