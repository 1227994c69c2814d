import { parsePaths } from '../../json/path.js';
import type { KindSync } from '../kind.js';
import { PRIORITY_CLASSES } from '../resources.js';

/** Every cluster has these of its own. */
export const isSystemClass = (name: string): boolean => name.startsWith('system-');

export const priorityClasses: KindSync = {
  resource: PRIORITY_CLASSES,
  // A tenant's default must not become the host's default.
  withheld: parsePaths('globalDefault'),
  translate: (copy, { source }) => (isSystemClass(source.metadata.name) ? undefined : copy),
};
