import { formatPath } from './path.js';

/** The keys and list indexes that lead to one value in a document. */
export type KeyPath = readonly (string | number)[];

/** Formats a path for a message, as in `tenants[0].toHost["widgets.example.io"]`. */
export function formatKeyPath(path: KeyPath): string {
  const steps = path.map((step) => (typeof step === 'number' ? `[${step}]` : formatPath([step])));
  return steps.map((step, index) => (index === 0 || step.startsWith('[') ? step : `.${step}`)).join('');
}
