import { hasCode } from './errors.js';

/** Whether the server has refused a create because its namespace is terminating, or no longer exists. */
export function isNamespaceEnding(error: unknown): boolean {
  if (hasCode(error, 404)) return error.subject.kind === 'namespaces';
  return hasCode(error, 403) && error.causes.some(({ reason }) => reason === 'NamespaceTerminating');
}
